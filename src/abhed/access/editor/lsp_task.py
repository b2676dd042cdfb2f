"""One code action, carried out: a session on a copy that holds the editor's buffers."""

import asyncio
import os
from contextlib import aclosing
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from abhed import sdk
from abhed.access.describe import describe, subject
from abhed.access.editor.lsp_edits import Change, Conflict, changes_for
from abhed.control.session import Session
from abhed.core.entry import Entry
from abhed.core.errors import AbhedError
from abhed.core.events import Action, Stopped
from abhed.core.home import write_private
from abhed.core.settings.schema import Config
from abhed.core.text import one_line, shorten

_MESSAGE = 400
"""A longer answer opens as a document, where the editor can."""


class EditorTask:
    def __init__(self, server: LanguageServer, config: Config) -> None:
        self._server, self._config = server, config
        self._token = os.urandom(8).hex()
        self._window = server.client_capabilities.window or types.WindowClientCapabilities()

    async def run(self, title: str, prompt: str, data: str, source: str) -> str:
        """Returns the answer. Cancelling it ends the session, and changes nothing."""
        async with sdk.connect(self._config, attended=True) as session:
            copy = session.parts.sandbox.copy
            assert copy is not None
            session.parts.workspace.merges = False
            try:
                for path, buffer in self._buffers().items():
                    copy.seed(path, buffer.source.encode(errors="replace"))
                # A file that policy keeps from the model stays so when it is open in the editor.
                reading = Action("", "read", {"path": source}, by="harness")
                scope = session.agent.scope(session.setup.folder)
                if (judged := await session.parts.gate.judge(reading, scope)).verdict == "deny":
                    raise AbhedError(judged.reason)
                stopped = await self._with_progress(session, title, prompt, data)
                if stopped.reason == "interrupted":
                    return ""
                if stopped.reason not in ("completed", "blocked"):
                    raise AbhedError(f"Nothing was changed ({stopped.reason}). {stopped.detail}")
                problems = await self._apply(session, title, await asyncio.to_thread(copy.pending))
                for path in await asyncio.to_thread(copy.held):
                    problems.append(f"{path} was not changed: it is protected. Use the terminal.")
            finally:
                copy.discard()
        await self._show(
            session.id, "\n\n".join([stopped.answer, stopped.detail, *problems]).strip()
        )
        return stopped.answer

    def _buffers(self) -> dict[str, TextDocument]:
        """The open documents of the workspace, by relative path."""
        root = f"{self._config.folder}/"
        documents = self._server.workspace.text_documents.values()
        real = {os.path.realpath(each.path): each for each in documents if each.uri[:5] == "file:"}
        return {path[len(root) :]: each for path, each in real.items() if path.startswith(root)}

    async def _with_progress(self, session: Session, title: str, prompt: str, data: str) -> Stopped:
        progress, shown = self._server.work_done_progress, self._window.work_done_progress
        if shown:
            await progress.create_async(self._token)
            progress.begin(self._token, types.WorkDoneProgressBegin(title, cancellable=True))
            loop = asyncio.get_running_loop()
            progress.tokens[self._token].add_done_callback(
                lambda _: loop.call_soon_threadsafe(session.interrupt)
            )
        questions = []
        try:
            async with aclosing(sdk.events(session, prompt, data=data)) as items:
                async for item in items:
                    if isinstance(item, sdk.Approval):
                        questions.append(asyncio.create_task(self._ask(item)))
                    elif shown and isinstance(item, Entry) and isinstance(item.event, Action):
                        report = types.WorkDoneProgressReport(message=describe(item.event, 60))
                        progress.report(self._token, report)
        finally:
            for question in questions:
                question.cancel()
            if shown:
                progress.end(self._token, types.WorkDoneProgressEnd())
                progress.tokens.pop(self._token, None)
        return session.state.stopped or Stopped("interrupted")

    async def _ask(self, approval: sdk.Approval) -> None:
        decision = approval.decision
        always = [f"Always allow {', '.join(decision.suggest)}"] if decision.suggest else []
        lines = (f"{approval.tool}: {subject(approval.arguments)}", decision.reason)
        question = types.ShowMessageRequestParams(
            types.MessageType.Warning,
            "\n".join([*lines, shorten(decision.preview, 2000)]).strip(),
            [types.MessageActionItem(title) for title in ("Allow", *always, "Deny")],
        )
        try:
            chosen = await self._server.window_show_message_request_async(question)
        except Exception:
            chosen = None
        if chosen and chosen.title in ("Allow", *always):
            await approval.allow(always=chosen.title in always)
        else:
            await approval.deny()

    async def _apply(
        self, session: Session, title: str, pending: dict[str, tuple[bytes | None, bytes | None]]
    ) -> list[str]:
        """Returns what could not be applied, and where the agent's version is kept."""
        buffers, left = self._buffers(), {}
        changes: list[Change] = []
        for path, (old, new) in pending.items():
            file, buffer = Path(self._config.folder, path), buffers.get(path)
            try:
                if file.resolve() != file:
                    raise Conflict("it is behind a link")
                now = buffer.source.encode() if buffer else _saved(file)
                changes += changes_for(
                    buffer.uri if buffer else file.as_uri(), old, new, now, buffer
                )
            except Conflict as conflict:
                left[path] = str(conflict)
        if changes:
            edit = types.ApplyWorkspaceEditParams(
                types.WorkspaceEdit(document_changes=changes), title
            )
            result = await self._server.workspace_apply_edit_async(edit)
            if not result.applied:
                left = dict.fromkeys(pending, result.failure_reason or "the editor refused")
        kept = self._config.home.state / "editor" / session.id
        for path in left:
            write_private(kept / path, pending[path][1] or b"")
        return [f"{path} was not changed: {why}. See {kept / path}" for path, why in left.items()]

    async def _show(self, session: str, answer: str) -> None:
        documents = self._window.show_document
        if len(answer) > _MESSAGE and documents and documents.support:
            page = self._config.home.state / "editor" / f"{session}.md"
            write_private(page, f"{answer}\n".encode())
            await self._server.window_show_document_async(types.ShowDocumentParams(page.as_uri()))
            answer = one_line(answer, 80)
        self._server.window_show_message(types.ShowMessageParams(types.MessageType.Info, answer))


def _saved(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
