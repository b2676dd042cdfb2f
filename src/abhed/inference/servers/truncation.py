"""Notices a server that answered without reading the whole prompt."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

_SMALLEST_WINDOW = 1024
_TEXTS = ("messages", "system", "content", "text")


class Truncation:
    """No tokenizer makes fewer tokens than there are words, so that bound never cries wolf."""

    def __init__(self) -> None:
        self._ordinary = 6.0
        """Bytes to a token that need no closer look. Reasoning and images push it up."""

    def least_sent(self, body: bytes, counted: int) -> int | None:
        """How many tokens `body` must hold, if that is clearly more than the server counted."""
        if counted < _SMALLEST_WINDOW - 8 or len(body) <= counted * self._ordinary:
            return None
        texts = _texts(msgspec.json.decode(body))
        words = sum(len(re.findall(r"[A-Za-z0-9]+(?:_+[A-Za-z0-9]+)*", text)) for text in texts)
        if words > counted * 1.1:
            return words
        self._ordinary = len(body) / counted * 1.1
        return None


def _texts(value: Any) -> Iterator[str]:
    """Templates may leave out the tools, and all that the model itself said, on purpose."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict) and value.get("role") != "assistant":
        for key in _TEXTS:
            yield from _texts(value.get(key))
