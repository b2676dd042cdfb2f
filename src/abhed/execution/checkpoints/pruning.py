"""Keeps all stores together within an age and a size. A store that is in use is left alone."""

import fcntl
import os
import re
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from abhed.execution.checkpoints.beneath import remove_all
from abhed.execution.checkpoints.scope import Limits

DAY = 86_400


def prune(stores: Path, limits: Limits) -> None:
    """Drop what is too old, then the oldest of the rest until everything fits."""
    oldest = time.time() - limits.days * DAY
    with ExitStack() as locks:
        roots = [root for root in stores.iterdir() if root.is_dir()]
        idle = [root for root in roots if _lock(root, locks)]
        total = sum(map(_size, roots))
        owners = sorted(
            (path.lstat().st_mtime, path, root)
            for root in idle
            for pattern in ("sessions/*", "kept/*", "copies/*", "index")
            for path in root.glob(pattern)
        )
        needs = {path: _needed(root, path) for _, path, root in owners}
        users = Counter(name for names in needs.values() for name in names)
        for root in idle:
            for pattern in ("objects/*/*", "objects/draft-*"):
                total -= sum(_drop(path) for path in root.glob(pattern) if not users[str(path)])
        for changed, path, _ in owners:
            # Work that was never merged exists nowhere else, so only age removes it.
            unique = path.parent.name == "copies" or "-merge-" in path.name
            if changed < oldest or (total > limits.storage and not unique):
                total -= _drop(path)
                users.subtract(needs[path])
                total -= sum(_drop(Path(name)) for name in needs[path] if not users[name])


def _lock(root: Path, locks: ExitStack) -> bool:
    try:
        fcntl.flock(locks.enter_context(open(root / "lock", "rb+")), fcntl.LOCK_EX | fcntl.LOCK_NB)  # noqa: SIM115
    except OSError:
        return False
    return True


def _needed(root: Path, owner: Path) -> set[str]:
    """The paths of the objects that a journal, an index or a copy's base names."""
    if owner.parent.name == "kept":
        return set()
    text = ""
    with suppress(FileNotFoundError):
        text = (owner / "base" if owner.is_dir() else owner).read_text("latin-1")
    for manifest in set(re.findall(r'"manifest": "([0-9a-f]{64})"', text)):
        with suppress(FileNotFoundError):
            text += (root / "objects" / manifest[:2] / manifest).read_text("latin-1")
    digests = re.findall(r'[:"]([0-9a-f]{64})"', text)
    return {f"{root}/objects/{digest[:2]}/{digest}" for digest in digests}


def _size(path: Path) -> int:
    total = 0
    with suppress(OSError):
        total = 0 if path.is_dir() else path.lstat().st_size
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{folder}/{name}").st_size
    return total


def _drop(path: Path) -> int:
    size = _size(path)
    remove_all(str(path.parent), path.name)
    return size
