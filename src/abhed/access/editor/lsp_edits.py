"""Changed files as one workspace edit, made against the editor's buffers as they are now."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from lsprotocol import types
from pygls.workspace import TextDocument

from abhed.execution.checkpoints.lines import merge

Change = types.TextDocumentEdit | types.CreateFile | types.RenameFile | types.DeleteFile


class Conflict(Exception):
    """The change cannot be made without losing something."""


def changes_for(
    uri: str, old: bytes | None, new: bytes | None, now: bytes | None, buffer: TextDocument | None
) -> list[Change]:
    """`old` is what the agent started from, and `now` what the user has, typing included."""
    if now != old and (
        old is None or now is None or new is None or (new := merge(old, now, new)) is None
    ):
        raise Conflict("you changed the same lines meanwhile")
    if new is None:
        return [types.DeleteFile(uri)]
    try:
        before, after = (each.decode("utf-8-sig") for each in (now or b"", new))
    except UnicodeDecodeError:
        raise Conflict("it is not UTF-8 text") from None
    document = types.OptionalVersionedTextDocumentIdentifier(
        uri, buffer.version if buffer else None
    )
    edit = types.TextDocumentEdit(document, list(_edits(before, after, buffer)))
    return [edit] if now is not None else [types.CreateFile(uri), edit]


def _edits(before: str, after: str, buffer: TextDocument | None) -> Iterator[types.TextEdit]:
    """Whole lines, and only those that differ, so that cursors and marks elsewhere stay."""
    old, new = (re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text) for text in (before, after))

    def start_of(line: int) -> types.Position:
        if line < len(old) or not old or old[-1].endswith(("\r", "\n")):
            return types.Position(line, 0)
        width = buffer.position_codec.client_num_units(old[-1]) if buffer else len(old[-1].encode())
        return types.Position(line - 1, width)

    if not old:
        # An empty buffer has one empty line, which Neovim keeps unless the range takes it in.
        yield types.TextEdit(types.Range(start_of(0), start_of(1)), after)
        return
    for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield types.TextEdit(types.Range(start_of(a), start_of(b)), "".join(new[c:d]))
