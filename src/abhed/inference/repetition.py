"""Notices a stream that has begun to say the same thing for ever."""

import re

_BLOCK, _LONGEST = 1024, 4096
_SENTENCES, _ANYTHING = 6 * _BLOCK, 256 * _BLOCK


class Repetition:
    """Only exact repeats count, outside fences and tables. Rows that differ at all never do."""

    def __init__(self) -> None:
        self._pending: list[str] = []
        self._size = self._period = self._run = 0
        self._recent, self._fenced = "", False

    def add(self, piece: str) -> bool:
        """Whether the stream is now repeating. It is judged in fixed blocks, however chunked."""
        self._pending.append(piece)
        self._size += len(piece)
        if self._size < _BLOCK:
            return False
        text = "".join(self._pending)
        self._size %= _BLOCK
        end = len(text) - self._size
        self._pending = [text[end:]]
        return any(self._judge(text[at : at + _BLOCK]) for at in range(0, end, _BLOCK))

    def _judge(self, block: str) -> bool:
        fences = (self._recent[-3:] or "\n") + block
        self._fenced ^= bool(fences.count("\n```") % 2)
        recent = self._recent = self._recent[-_LONGEST:] + block
        earlier = recent.rfind(block, 0, len(recent) - 1)
        period = len(recent) - _BLOCK - earlier if earlier >= 0 else 0
        self._run = self._run + _BLOCK if period and period == self._period else 0
        self._period = period
        if self._run < max(_SENTENCES, 4 * period):
            return False
        unit = recent[-period:]
        if self._fenced and "```" not in unit:
            return False
        sentence = len(set(re.findall(r"[^\W\d]{2,}(?=[ .])|[\u3040-\u9fff]", unit * 2))) >= 3
        table = "\n" in unit and ("|" in unit or "\t" in unit)
        return not table and (sentence or self._run >= _ANYTHING)
