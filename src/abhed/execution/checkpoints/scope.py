"""What a checkpoint holds, and what it leaves out."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from abhed.core.globs import path_regex
from abhed.core.settings.rules import parse_rule
from abhed.core.settings.schema import Config
from abhed.execution.checkpoints.nodes import parents

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
"""Come and go with every test run, so they are neither kept nor mentioned."""
UNSEEN = CACHES | {".git"}
TOOL_FOLDERS = frozenset({"node_modules", ".tox", ".nox", ".gradle", ".next", ".turbo"})
CACHE_MARKER = "CACHEDIR.TAG"
TOOL_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", CACHE_MARKER})
_BUILT = frozenset({"build", "dist", "target", "out", "obj", "_build", ".cache", "coverage"})


class Limits(Struct, frozen=True):
    file: int = 32 << 20
    """A larger file is left out."""
    with_ignored: int = 512 << 20
    """In a larger workspace, the largest things that git ignores are left out."""
    workspace: int = 2 << 30
    entries: int = 500_000
    storage: int = 5 << 30
    """For all workspaces together."""
    days: int = 30


def denied(config: Config, tool: str) -> list[str]:
    """The patterns of the deny rules for `Read` or `Edit`."""
    rules = map(parse_rule, config.settings.permissions.deny)
    return [rule.pattern for rule in rules if rule.kind == tool]


def matcher(config: Config, patterns: Iterable[str]) -> Callable[[str], object]:
    """Whether a path from the workspace is one of `patterns`, or one of Abhed's own."""
    root, home = config.folder.rstrip("/") + "/", config.home
    private = (str(home.config), str(home.state), str(home.cache), "/proc", "/sys", "/dev")
    pieces = [path_regex(pattern, config.folder).pattern for pattern in patterns]
    pieces += [f"{re.escape(path)}(?:/.*)?" for path in private if path.startswith(root)]
    if not pieces:
        return lambda path: False
    match = re.compile("|".join(pieces), re.DOTALL).fullmatch
    return lambda path: match(root + path)


def is_built(path: str) -> bool:
    """Whether it looks like the output of a build."""
    suffix = os.path.splitext(path)[1]
    return suffix in (".o", ".a", ".so", ".whl") or not _BUILT.isdisjoint(path.split("/"))


def heaviest(sizes: Mapping[str, int], candidates: Iterable[str], limit: int) -> list[str]:
    """The fewest of `candidates` to leave out so that the rest fits in `limit`."""
    weights: Counter[str] = Counter()
    eligible = set(candidates)
    for path, size in sizes.items():
        if owner := next((each for each in (path, *parents(path)) if each in eligible), None):
            weights[owner] += size
    excess, chosen = sum(sizes.values()) - limit, []
    for path, weight in weights.most_common():
        # Leaving out small things, such as .env, would lose much and save nothing.
        if excess <= 0 or weight < limit // 64:
            break
        chosen.append(path)
        excess -= weight
    return chosen
