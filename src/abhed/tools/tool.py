"""What a tool is, and what it is given."""

import os
from collections.abc import Awaitable, Callable, Mapping
from hashlib import sha256

from msgspec import Struct

from abhed.core.errors import ToolError
from abhed.core.events import Facts, Image, Json, ToolSpec
from abhed.data.artifacts import Artifacts
from abhed.execution.sandbox import Sandbox


class Context(Struct, frozen=True):
    call: str
    sandbox: Sandbox
    artifacts: Artifacts
    folder: str
    """The shell's folder. Relative paths start here."""
    seen: Mapping[str, str]
    """The files that the model knows, by real path, with their digests."""
    cap: int
    """The most characters that the model will be shown of one result."""
    on_output: Callable[[str], None]
    """Shows output live."""
    permit: Callable[[str, Json], Awaitable[bool]]
    """Takes something that the call needs midway, such as a connection, through policy."""
    diagnose: "Callable[[Context, str, bytes | None, bytes], Awaitable[str]] | None" = None
    """Given a file's real path and its content before and after, the errors that are new."""

    def absolute(self, path: str) -> str:
        if path.partition("/")[0] in ("~", "$HOME", "$TMPDIR", "$PWD"):
            raise ToolError(f"Only bash expands {path.partition('/')[0]}. Give the path in full.")
        return os.path.join(self.folder, path)

    def relative(self, path: str) -> str:
        return path.removeprefix(self.folder.rstrip("/") + "/")


class Result(Struct, frozen=True):
    output: str = ""
    """Untrusted. The loop masks and caps it."""
    remark: str = ""
    """The tool's own words."""
    ok: bool = True
    images: tuple[Image, ...] = ()
    facts: Facts = Facts()


class Tool(Struct, frozen=True):
    spec: ToolSpec
    run: Callable[..., Awaitable[Result]]
    """Takes a Context, then the arguments by name. It may raise ToolError."""
    read_only: bool = False
    preview: Callable[..., Awaitable[str]] | None = None
    """With the same arguments: what the call would do, for the person who must approve it."""


def spec(name: str, description: str, **parameters: tuple[str, str]) -> ToolSpec:
    """Each parameter is a JSON type, with `?` if it is optional, and a description."""
    properties = {
        key: {"type": kind.rstrip("?")}
        | ({"items": {"type": "string"}} if kind.startswith("array") else {})
        | ({"description": text} if text else {})
        for key, (kind, text) in parameters.items()
    }
    required = [key for key, (kind, _) in parameters.items() if not kind.endswith("?")]
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(name, description, schema)


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]
