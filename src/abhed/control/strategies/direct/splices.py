"""Comparing, splicing and indenting lines."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from abhed.control.strategies.direct.outline import Lines, indent

Splice = tuple[int, int, Sequence[str]]
"""These lines in place of those from one number up to another."""


def differences(
    old: Sequence[str], new: Sequence[str], key: Callable[[str], str] = str
) -> list[tuple[int, int, int, int]]:
    """The range in `old` and the range in `new` of each run of lines whose keys differ."""
    matcher = SequenceMatcher(None, [*map(key, old)], [*map(key, new)], autojunk=False)
    return [each[1:] for each in matcher.get_opcodes() if each[0] != "equal"]


def spliced(lines: Lines, splices: list[Splice]) -> Lines:
    after = list(lines)
    for start, end, new in sorted(splices, key=lambda each: each[:2])[::-1]:
        after[start:end] = new
    return tuple(after)


def reindented(block: Sequence[str], base: str, file: Lines) -> list[str]:
    """Shift a definition to `base`, in the file's own unit of indentation."""
    own = indent(block[0])
    rest = [line.removeprefix(own) for line in block]
    theirs, ours = _unit(rest), _unit(file)

    def shifted(line: str) -> str:
        if not theirs or not ours or theirs == ours:
            return base + line
        levels = len(indent(line)) // len(theirs)
        return base + ours * levels + line[levels * len(theirs) :]

    return [shifted(line) if line.strip() else "" for line in rest]


def _unit(lines: Sequence[str]) -> str:
    indents = [indent(line) for line in lines if line.strip() and line.lstrip()[0] != "*"]
    return min(filter(None, indents), key=len, default="")
