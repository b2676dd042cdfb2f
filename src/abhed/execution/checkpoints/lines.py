"""Text, line by line: three-way merges and unified diffs. No byte is decoded or changed."""

import re
from difflib import SequenceMatcher, diff_bytes, unified_diff

_Hunk = tuple[int, int, list[bytes]]


def _lines(content: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def _hunks(base: list[bytes], other: list[bytes]) -> list[_Hunk]:
    """Which ranges of `base` become which lines."""
    most = min(len(base), len(other))
    head = next((at for at in range(most) if base[at] != other[at]), most)
    tail = next((at for at in range(most - head) if base[~at] != other[~at]), most - head)
    matcher = SequenceMatcher(None, base[head : len(base) - tail], other[head : len(other) - tail])
    return [
        (head + start, head + end, other[head + new_start : head + new_end])
        for tag, start, end, new_start, new_end in matcher.get_opcodes()
        if tag != "equal"
    ]


def merge(base: bytes, one: bytes, other: bytes) -> bytes | None:
    """Both sides' changes to `base`, or None if they touch the same or adjacent lines."""
    lines = _lines(base)
    hunks = sorted(_hunks(lines, _lines(one)) + _hunks(lines, _lines(other)))
    merged, at, last = [], 0, None
    for hunk in hunks:
        if hunk == last:
            continue
        if last and hunk[0] <= last[1]:
            return None
        merged += lines[at : hunk[0]] + hunk[2]
        at, last = hunk[1], hunk
    return b"".join(merged + lines[at:])


def unified(old: bytes, new: bytes, old_name: bytes, new_name: bytes) -> bytes:
    lines = diff_bytes(unified_diff, _lines(old), _lines(new), old_name, new_name)
    ending = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + ending for line in lines)
