"""Finds the Markdown files in which users define agents, commands and skills."""

from abhed.core.errors import SettingsError
from abhed.core.home import Home
from abhed.execution.channel import OpError
from abhed.execution.sandbox import Sandbox

LIMIT = 256 << 10


async def definition_files(
    home: Home, sandbox: Sandbox, kind: str, inside: str | None = None
) -> list[tuple[str, bytes]]:
    """Paths and contents of `KIND/*.md`, or of `KIND/*/INSIDE`: the user's, then the project's."""
    own = sorted((home.config / kind).glob(f"*/{inside}" if inside else "*.md"))
    found = [(str(path), path.read_bytes()) for path in own if path.is_file()]
    folder = f"{sandbox.folder}/.abhed/{kind}"
    try:
        names = await sandbox.listing(folder)
    except OpError:
        return found
    for name in names:
        if name.endswith("/" if inside else ".md"):
            path = f"{folder}/{name}{inside or ''}"
            try:
                file = await sandbox.read(path, LIMIT)
            except OpError as error:
                raise SettingsError(f"Cannot read {path}: {error}.") from None
            if file:
                found.append((path, file.content))
    return found
