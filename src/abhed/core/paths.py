"""Arithmetic on absolute, normal paths. No I/O."""

import os
from hashlib import blake2b


def inside(path: str, *folders: str) -> bool:
    """Whether `path` is one of the folders, or under one."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def moved(path: str, source: str, target: str) -> str:
    """Where `path` appears when the folder `source` is shown at `target`."""
    return path if source == target else os.path.normpath(f"{target}/{path[len(source) :]}")


def label(folder: str) -> str:
    """A file name that stands for a folder."""
    digest = blake2b(os.fsencode(folder), digest_size=8).hexdigest()
    return f"{os.path.basename(folder)[:40]}-{digest}"


def between(top: str, path: str) -> list[str]:
    """The folders under `top` that hold `path`, outermost first."""
    folders: list[str] = []
    while len(path := os.path.dirname(path)) > len(top):
        folders.insert(0, path)
    return folders
