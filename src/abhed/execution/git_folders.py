"""Finds the folders that git needs, from files alone: git itself never runs on them outside."""

import os
import re
from contextlib import suppress

from abhed.core.paths import between, inside

_PLAIN_CONFIG = r"""(?xi)
    \[ (core|user|init|remote\ "[\w./-]+"|branch\ "[\w./-]+") \]
  | (repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf
      |name|email|defaultbranch|fetch|merge) \s*= [^\\]*
  | (url|remote) \s*= \s* (?!-) (?!.*::) [\w@:/.~+-]+
  |
"""
_PLAIN_ENTRIES = r"""(?x) ( [A-Z_]+ | config | description | index | packed-refs | shallow
    | branches | hooks | info | logs | objects | refs ) (\.lock)?"""


def head_of(path: str, size: int = 4096) -> str:
    """The start of a small regular file, or nothing."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(size)).strip()
    return ""


def enclosing_folders(folder: str) -> list[str]:
    """From the top of the repository down to the parent of `folder`. Never the home folder."""
    top, home = folder, os.path.realpath(os.path.expanduser("~"))
    while not (os.path.isfile(f"{top}/.git") or os.path.isfile(f"{top}/.git/HEAD")):
        top = os.path.dirname(top)
        if inside(home, top) or top == "/tmp":
            return []
    return [] if top == folder else [top, *between(top, folder)]


def git_folders(top: str) -> list[str]:
    """Where a `.git` file or link leads: a worktree's or a submodule's real repository.

    The pointer may have come with a download, so its target must be a repository's own folder.
    """
    pointer = f"{top}/.git"
    if (text := head_of(pointer)).startswith("gitdir: "):
        own = os.path.realpath(os.path.join(top, text.removeprefix("gitdir: ")))
    elif os.path.islink(pointer):
        own = os.path.realpath(pointer)
    else:
        return []
    common = os.path.realpath(os.path.join(own, head_of(f"{own}/commondir")))
    if not (os.path.isfile(f"{common}/HEAD") and os.path.isdir(f"{common}/objects")):
        return []
    if own == common:
        # Another checkout's own .git is nobody's separate folder.
        return [] if os.path.basename(own) == ".git" and text else [own]
    back = os.path.realpath(os.path.join(own, head_of(f"{own}/gitdir")))
    return [common] if inside(own, common) and back == pointer else []


def is_plain(git: str) -> bool:
    """Whether this `.git` is as `git init` or `git clone` leaves one, and so can run nothing."""
    try:
        if os.path.islink(git):
            return False
        with os.scandir(git) as entries:
            if any(e.is_symlink() or not re.fullmatch(_PLAIN_ENTRIES, e.name) for e in entries):
                return False
        hooks = os.listdir(f"{git}/hooks") if os.path.exists(f"{git}/hooks") else []
        config = head_of(f"{git}/config", 1 << 16)
        return (
            bool(config)
            and os.path.getsize(f"{git}/config") < 1 << 16
            and all(name.endswith(".sample") for name in hooks)
            and all(re.fullmatch(_PLAIN_CONFIG, line.strip()) for line in config.splitlines())
        )
    except OSError:
        return False
