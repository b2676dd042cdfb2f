"""A guard's record on disk, so that what a command made just before a crash is still caught."""

import fcntl
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abhed.core.home import private_folder
from abhed.core.paths import label

VERSION = 1
BEAT = 1.0
"""While commands run, the record is touched this often. They die with the harness."""

Known = set[tuple[int, str]]


class Lapse(NamedTuple):
    """A time in which commands ran and nobody checked afterwards."""

    path: Path
    began: float
    ended: float
    known: Known


def _folder(state: Path) -> Path:
    return state / "guarding"


def lapses(state: Path, host: str) -> list[Lapse]:
    """From the records that no live process holds."""
    found = []
    with suppress(FileNotFoundError):
        for name in os.listdir(_folder(state)):
            if name.startswith(f"{label(host)}."):
                path = _folder(state) / name
                with suppress(OSError, ValueError), open(path) as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    record, ended = json.load(file), os.fstat(file.fileno()).st_mtime + 2 * BEAT
                    if record["version"] == VERSION:
                        known = {(inode, name) for inode, name in record["known"]}
                        found.append(Lapse(path, record["began"], ended, known))
    return found


class Vigil:
    def __init__(self, state: Path, host: str) -> None:
        self._path = private_folder(_folder(state)) / f"{label(host)}.{os.urandom(4).hex()}"
        self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        # File times come from a coarser clock.
        self._began = time.time() - 0.05
        self._known: Known | None = None
        self._size = 0

    def beat(self, known: Known) -> None:
        if known == self._known:
            os.utime(self._fd)
            return
        record = {"version": VERSION, "began": self._began, "known": list(known)}
        self._size = os.pwrite(self._fd, json.dumps(record).encode().ljust(self._size), 0)
        self._known = known

    def close(self, *, checked: bool) -> None:
        if checked:
            self._path.unlink(missing_ok=True)
        os.close(self._fd)
