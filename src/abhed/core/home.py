"""Where the user's settings and Abhed's state live."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from abhed.core.errors import SettingsError


class Home(Struct, frozen=True):
    config: Path
    """The user's own files: config.toml, ABHED.md, agents, commands, skills."""
    state: Path
    """Logs, keys, artifacts, checkpoints and the registry."""
    cache: Path
    """What can be made again: models, and each project's tool cache."""


def find_home(environ: Mapping[str, str] = os.environ) -> Home:
    if named := environ.get("ABHED_HOME"):
        root = Path(named).expanduser().resolve()
        return Home(root, root / "state", root / "cache")

    def xdg(variable: str, default: str) -> Path:
        return Path(environ.get(variable) or Path.home() / default).resolve() / "abhed"

    return Home(
        xdg("XDG_CONFIG_HOME", ".config"),
        xdg("XDG_STATE_HOME", ".local/state"),
        xdg("XDG_CACHE_HOME", ".cache"),
    )


def needs_consent(folder: str) -> bool:
    """Whether this is a home folder, or holds one: too much to hand over without a yes."""
    folder, home = os.path.realpath(folder), os.path.realpath(os.path.expanduser("~"))
    homes = ("/home", "/Users")
    if folder in ("/root", *homes) or os.path.dirname(folder) in homes:
        return True
    return os.path.commonpath([folder, home]) == folder


def refuse_home(folder: str, otherwise: str) -> None:
    """For the ways in that have nobody to ask."""
    if needs_consent(folder):
        raise SettingsError(
            f"{folder} is a home folder, or holds one, and the agent could read and change all of "
            f"it. Work in a project's folder, {otherwise}."
        )


def private_folder(path: Path) -> Path:
    """Create a folder, and any missing parent, that only its owner can enter."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Write one of Abhed's own files whole or not at all.

    Without `replace`, the first of several racing writers wins.
    """
    draft = private_folder(path.parent) / f".{path.name}.{os.urandom(4).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)
