"""Turns a layout into Landlock's terms. Its rules only add rights, so nothing can be covered."""

import os
import sys

from abhed.core.paths import inside
from abhed.execution.bubblewrap import EXECUTOR
from abhed.execution.layout import Layout
from abhed.execution.path_rules import PathRule

_DEVICES = ("null", "zero", "full", "random", "urandom")


def grants(layout: Layout, scratch: str) -> list[tuple[str, str]]:
    """Pairs of a path and "read", "write" or "list"."""
    holes = [mount.source for mount in layout.mounts if mount.access == "hide"]
    found = [(path, "read") for path in ("/proc", EXECUTOR, os.path.realpath(sys.executable))]
    found += [(path, "write") for path in (layout.cache, scratch)]
    found += [(f"/dev/{name}", "write") for name in _DEVICES]
    for mount in layout.mounts:
        if mount.access != "hide":
            found += _around(mount.source, mount.access, holes)
    return found


def _around(path: str, access: str, holes: list[str]) -> list[tuple[str, str]]:
    """A folder with something secret in it is granted entry by entry."""
    if path in holes:
        return []
    if not any(inside(hole, path) for hole in holes):
        return [(path, access)]
    with os.scandir(path) as entries:
        children = [entry.path for entry in entries if not entry.is_symlink()]
    return [(path, "list"), *(pair for child in children for pair in _around(child, access, holes))]


def reaches_past_copy(rule: PathRule, layout: Layout, copy: str) -> bool:
    """A copy lacks the denied files, but nothing masks them in the other folders."""
    wanted = ("read", "write") if rule.kind == "Read" else ("write",)
    mounts = layout.data if rule.start is None else layout.mounts
    others = [mount.source for mount in mounts if mount.access in wanted and mount.source != copy]
    if (start := rule.start) is None:
        return bool(others)
    return any(inside(start, path) or inside(path, start) for path in others)
