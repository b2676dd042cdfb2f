"""Which deny rules name a file that git could show from its own store, past any mask."""

import asyncio
import os
import re
from contextlib import suppress

from abhed.execution.door import Door
from abhed.execution.git_folders import git_folders
from abhed.execution.path_rules import PathRule

_PATIENCE = 5
_LOG = (
    "log",
    "--all",
    "--reflog",
    "-m",
    "--full-history",
    "--no-renames",
    "--format=",
    "--name-only",
)


def index_stamps(tops: list[str]) -> dict[str, int]:
    """They change whenever git stages, commits or fetches."""
    stamps = {}
    for top in tops:
        for folder in git_folders(top) or [f"{top}/.git"]:
            for path in (folder, f"{folder}/objects"):
                with suppress(OSError):
                    stamps[path] = os.stat(path).st_mtime_ns
    return stamps


async def rules_in_history(door: Door, rules: list[PathRule], tops: list[str]) -> list[PathRule]:
    """`tops` are the repositories' top folders. When in doubt, a rule counts."""
    reads = [rule for rule in rules if rule.kind == "Read"]
    names: set[str] = set()
    try:
        async with asyncio.timeout(_PATIENCE):
            for top in tops if await door.which("git") else ():
                for words in (("ls-files",), _LOG):
                    argv = ["git", *words, "-z", "--", *_pathspecs(reads, top)]
                    done = await door.run(argv, folder=top, quota=None)
                    if done.code:
                        return reads
                    names |= {f"{top}/{n}" for n in os.fsdecode(done.stdout).split("\0") if n}
    except TimeoutError:
        return reads
    return [rule for rule in reads if any(re.fullmatch(rule.regex, n, re.DOTALL) for n in names)]


def _pathspecs(rules: list[PathRule], top: str) -> list[str]:
    """Loose ones, only to keep git's answer short: each rule's last plain piece, anywhere."""
    specs = set()
    for rule in rules:
        pieces = re.split(r"\{.*\}|\[.*\]|[*?/\\~]", rule.pattern)
        last = next((piece for piece in reversed(pieces) if piece.strip(".")), "")
        specs.add("*" if last in top else f"*{last}*")
    return sorted(specs)
