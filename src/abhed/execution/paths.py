"""Arithmetic on absolute, normal paths. No I/O."""

import os


def inside(path: str, *folders: str) -> bool:
    """Whether `path` is one of the folders, or under one."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def moved(path: str, source: str, target: str) -> str:
    """Where `path` appears when the folder `source` is shown at `target`."""
    return path if source == target else os.path.normpath(f"{target}/{path[len(source) :]}")


def between(top: str, path: str) -> list[str]:
    """The folders under `top` that hold `path`, outermost first."""
    folders: list[str] = []
    while len(path := os.path.dirname(path)) > len(top):
        folders.insert(0, path)
    return folders
