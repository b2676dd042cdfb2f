"""Splits a reply's bytes into JSON events, in linear time however the bytes are chunked."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

import msgspec

LARGEST_EVENT = 64 << 20
DONE = object()
_NOT_DATA = (b":", b"event:", b"id:", b"retry:")


class BrokenStream(ValueError):
    """The bytes are not a stream of events."""


class Events:
    """Reads server-sent events, lines of JSON, or one JSON document, without being told which.

    Servers and gateways mislabel all three.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._unparsed: list[bytes] = []
        """Lines of a value that is written over several."""
        self._held = 0

    def feed(self, chunk: bytes) -> Iterator[Any]:
        *ended, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        if ended and self._line:
            ended[0] = bytes(self._line + ended[0])
            self._line.clear()
        self._line += rest
        if len(self._line) + self._held > LARGEST_EVENT:
            raise BrokenStream(f"One event is over {LARGEST_EVENT >> 20} MiB.")
        for line in ended:
            if line:
                yield from self._take(line)

    def end(self) -> Iterator[Any]:
        yield from self.feed(b"\n")
        yield from self._flush()

    def _take(self, line: bytes) -> Iterator[Any]:
        line = line.removeprefix(BOM_UTF8)
        if line.startswith(b"data:"):
            line = line[5:].strip()
            if line.replace(b"-", b"").isalpha() and not self._unparsed:
                return  # A gateway's "ping" or "keep-alive".
        elif line.startswith(_NOT_DATA):
            return
        elif line.startswith(b"error:"):
            line = b'{"error":%b}' % line[6:]
        line = line.strip()
        if line == b"[DONE]":
            yield from self._flush()
            yield DONE
        elif line:
            # Inside a value that spans lines, only a whole object can be the next event.
            whole_object = line.startswith(b'{"') and line.endswith(b"}")
            try:
                if self._unparsed and not whole_object:
                    raise ValueError
                event = _decoded(line)
            except (ValueError, RecursionError):
                self._unparsed.append(line)
                self._held += len(line)
                return
            yield from self._flush()
            yield event

    def _flush(self) -> Iterator[Any]:
        """A piece that is skipped could be part of a command, so a bad event fails the reply."""
        if self._unparsed:
            text, self._unparsed, self._held = b"\n".join(self._unparsed), [], 0
            try:
                yield _decoded(text)
            except (ValueError, RecursionError):
                start = text[:200].decode(errors="replace")
                raise BrokenStream(f"This is not JSON: {start!r}") from None


def _decoded(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # Servers that think in UTF-16 cut characters in two. The reader joins the halves.
        import json

        return json.loads(data.decode(errors="replace"))
