"""`abhed --server URL`: the terminal's screen and transcript, on a session that runs elsewhere."""

import asyncio
import os
from argparse import Namespace
from contextlib import suppress
from shlex import quote

import msgspec

from abhed.access.cli.login import signed_in
from abhed.access.remote.session import Question, RemoteSession, Status, attach
from abhed.access.terminal.draft import Draft
from abhed.access.terminal.paint import joined, plain, wrapped
from abhed.access.terminal.screen import Screen
from abhed.access.terminal.transcript import Transcript
from abhed.control.state import apply, fold
from abhed.core.entry import Entry
from abhed.core.errors import AbhedError
from abhed.core.events import Stopped
from abhed.core.home import find_home
from abhed.core.text import shorten, whole
from abhed.core.version import VERSION

_HELP = """\
/patch     save the changes, for git apply
/push      ask to push them to a branch of the remote, as in /push abhed/fix
/continue  go on with the task
/exit      leave; the session goes on"""


def converse_remotely(arguments: Namespace, prompt: str) -> int:
    async def main() -> None:
        async with signed_in(arguments.server) as client:
            session = await attach(client, arguments)
            screen = Screen(Draft(find_home().state, os.path.realpath(arguments.cwd or ".")))
            title = joined((f"Abhed {VERSION}", "bold"), (f"  {client.url}", "dim"))
            screen.print(wrapped(title, screen.width, plain("◆ ", "cyan")))
            if prompt:
                screen.tell("say", prompt)
            working = asyncio.create_task(_Chat(screen, session, await session.status()).hold())
            working.add_done_callback(lambda _: screen.close())
            with suppress(EOFError, OSError):
                await screen.run()
            working.cancel()
            with suppress(asyncio.CancelledError):
                await working
            print(f"To come back: abhed --server {quote(client.url)} --resume {session.id}")

    asyncio.run(main())
    return 0


class _Chat:
    def __init__(self, screen: Screen, session: RemoteSession, status: Status) -> None:
        self._screen, self._session, self._status = screen, session, status
        self._transcript = Transcript(screen)
        self._dialogs: dict[str, asyncio.Task[None]] = {}
        screen.live, screen.starting = self._transcript.live, False
        screen.status = lambda width: plain(
            f"{self._status.session.model} · {self._status.session.status} · {session.id}", "dim"
        )

    async def hold(self) -> None:
        await self._screen.drawn.wait()
        history = await self._session.history()
        self._transcript.replay([each for each in history if not _is_pause(each)])
        tasks = [asyncio.create_task(each) for each in (self._show(history), self._listen())]
        try:
            for done in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                done.result()
        finally:
            for task in (*tasks, *self._dialogs.values()):
                task.cancel()

    async def _show(self, history: list[Entry]) -> None:
        state = fold(history)
        self._transcript.context = lambda: state.tokens
        async for item in self._session.follow(len(history), until_idle=False):
            if isinstance(item, Status):
                self._status = item
                self._ask({each.id: each for each in item.approvals})
                self._screen.refresh()
                continue
            if isinstance(item, Entry):
                apply(state, item)
            if not (isinstance(item, Entry) and _is_pause(item)):
                self._transcript.add(item)

    def _ask(self, pending: dict[str, Question]) -> None:
        """A question that someone else has answered goes away."""
        for id in self._dialogs.keys() - pending.keys():
            self._dialogs.pop(id).cancel()
        for id in pending.keys() - self._dialogs.keys():
            self._dialogs[id] = asyncio.create_task(self._put(pending[id]))

    async def _put(self, asked: Question) -> None:
        screen = self._screen
        exact = asked.arguments.get("command") or msgspec.json.encode(asked.arguments).decode()
        screen.warn(f"{asked.tool} {exact}\n{asked.reason}")
        if asked.preview:
            screen.say(shorten(asked.preview, 20_000), "")
        options = ["Yes", "No", "Leave it to an approver"]
        options += [f"Always, in this session: {', '.join(asked.suggest)}"] * bool(asked.suggest)
        chosen = await screen.choose(
            f"Allow {asked.tool}?", options, letters="ynla"[: len(options)]
        )
        if chosen in (None, 2):
            return
        try:
            verdict = {"allow": chosen != 1, "always": chosen == 3}
            await asyncio.shield(
                self._session.client.ask("POST", f"/v1/approvals/{asked.id}", verdict)
            )
        except AbhedError as error:
            screen.warn(str(error))

    async def _listen(self) -> None:
        while True:
            intent, text = await self._screen.intents.get()
            busy = self._status.session.status != "idle"
            if intent in ("leave", "shut down") or text.strip() in ("/exit", "/quit"):
                return
            try:
                if intent == "say":
                    await self._say(whole(text))
                elif intent == "unfold":
                    self._transcript.unfold()
                elif intent in ("interrupt", "cancel") and busy:
                    await self._session.post("interrupt")
                elif intent == "cancel":
                    self._screen.flash("ctrl+d leaves.")
            except AbhedError as error:
                self._screen.warn(str(error))

    async def _say(self, text: str) -> None:
        match text.split():
            case ["/patch"]:
                path = await self._session.save_patch()
                self._screen.say(
                    f"git apply {quote(str(path))}" if path else "Nothing has changed."
                )
            case ["/push", *branch] if len(branch) < 2:
                await self._session.post("push", {"branch": next(iter(branch), None)})
            case ["/continue"]:
                await self._session.post("resume")
            case [first, *_] if first.startswith("/") and first[1:].isalpha():
                self._screen.say(_HELP)
            case _:
                await self._session.post("steer", {"text": text})


def _is_pause(entry: Entry) -> bool:
    """The server stops a session to park it or to restart, and then goes on by itself."""
    return isinstance(entry.event, Stopped) and entry.event.reason == "shutdown"
