"""A language server whose code actions are tasks for the agent."""

import os
from typing import Any

import msgspec
from lsprotocol import types
from msgspec import Struct
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from abhed.access.editor.lsp_task import EditorTask
from abhed.core.errors import AbhedError
from abhed.core.events import Json
from abhed.core.home import refuse_home
from abhed.core.settings.load import load_config, merged
from abhed.core.text import one_line
from abhed.core.version import VERSION

_ACTIONS = {
    "abhed.explain": ("Explain", types.CodeActionKind.Empty, "Explain {place}."),
    "abhed.fix": (
        "Fix",
        types.CodeActionKind.QuickFix,
        "Fix the problem that the attached diagnostic reports at {place}.",
    ),
    "abhed.edit": ("Edit the selection", types.CodeActionKind.RefactorRewrite, "In {place}: {how}"),
    "abhed.tests": (
        "Write tests",
        types.CodeActionKind.Source,
        "Write tests for {place}, where and how this project keeps its tests, and run them.",
    ),
}
_WAYS = (
    "Do what the comments there ask, and remove those comments.",
    "Simplify it, and keep its behaviour.",
    "Document it.",
    "Handle its errors.",
)


class Target(Struct):
    """A command's one argument."""

    uri: str
    first: int
    last: int
    """Lines, from 1."""
    diagnostic: str = ""
    instruction: str = ""


def serve(flags: Json, trust: str | None) -> None:
    server = LanguageServer("abhed", VERSION)
    kinds = types.CodeActionOptions(code_action_kinds=[kind for _, kind, _ in _ACTIONS.values()])
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(_offered)

    def register(command: str) -> None:
        @server.command(command)
        async def execute(*arguments: Any) -> str:
            try:
                (target,) = msgspec.convert(arguments, tuple[Target])
                return await _execute(server, command, target, flags, trust)
            except (AbhedError, msgspec.ValidationError) as error:
                server.window_show_message(
                    types.ShowMessageParams(types.MessageType.Error, str(error))
                )
                return ""

    for command in _ACTIONS:
        register(command)
    server.start_io()


def _offered(params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, only = params.text_document.uri, params.context.only

    def action(command: str, place: types.Range, diagnostic: str = "") -> types.CodeAction:
        name, kind, _ = _ACTIONS[command]
        # A selection of whole lines ends at the start of the next.
        last = max(place.end.line + bool(place.end.character), place.start.line + 1)
        target = msgspec.to_builtins(Target(uri, place.start.line + 1, last, diagnostic))
        title = f"Abhed: {name} {one_line(diagnostic, 60)}".strip()
        return types.CodeAction(
            title, kind, command=types.Command(title, command, arguments=[target])
        )

    actions = [action("abhed.fix", each.range, each.message) for each in params.context.diagnostics]
    actions += [action(command, params.range) for command in _ACTIONS if command != "abhed.fix"]
    return [
        each
        for each in actions
        if uri.startswith("file:") and (not only or (each.kind or "").startswith(tuple(only)))
    ]


async def _execute(
    server: LanguageServer, command: str, target: Target, flags: Json, trust: str | None
) -> str:
    title, _, template = _ACTIONS[command]
    path = os.path.realpath(to_fs_path(target.uri) or "")
    roots = [to_fs_path(each.uri) for each in server.workspace.folders.values()]
    folders = [os.path.realpath(each) for each in (*roots, server.workspace.root_path) if each]
    folder = max((each for each in folders if path.startswith(f"{each}/")), key=len, default=None)
    if folder is None:
        raise AbhedError(f"{path} is not in a folder that the editor has opened as a project.")
    refuse_home(folder, "or use the terminal")
    how = target.instruction
    if command == "abhed.edit" and not how:
        choices = [types.MessageActionItem(way) for way in _WAYS]
        question = types.ShowMessageRequestParams(types.MessageType.Info, "Edit it how?", choices)
        if (chosen := await server.window_show_message_request_async(question)) is None:
            return ""
        how = chosen.title
    name = os.path.relpath(path, folder)
    lines = server.workspace.get_text_document(target.uri).lines[target.first - 1 : target.last]
    prompt = template.format(place=f"lines {target.first}-{target.last} of {name}", how=how)
    own: Json = {"sandbox": {"copy": True}} | ({"mode": "plan"} if "explain" in command else {})
    task = EditorTask(server, load_config(folder, merged(flags, own), trust=trust))
    data = "\n".join(filter(None, ("".join(lines), target.diagnostic)))
    return await task.run(f"Abhed: {title}", prompt, data, name)
