"""Requests as the log holds them: each is a change to the one before, with a running digest.

Nothing here renders a message, so a log replays the same whatever has changed since.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Literal

from msgspec import Raw

from abhed.core.entry import Entry, join_objects
from abhed.core.errors import LogError
from abhed.core.events import Erased, Request

_UNCHANGED = b"null"


class Wire:
    """The last turn's request."""

    def __init__(self) -> None:
        self.head = b""
        self.messages: list[bytes] = []
        self._running = [b""]
        """The digest after each number of messages."""

    def next(
        self,
        head: bytes,
        messages: Sequence[bytes],
        options: bytes,
        *,
        whole: bool,
        purpose: Literal["turn", "aside", "summary"],
        cold: str | None,
    ) -> Request:
        """`messages` are all of them if `whole`, or else those that follow the last request's."""
        keep = len(self.messages)
        if whole:
            pairs = enumerate(zip(self.messages, messages, strict=False))
            keep = next((n for n, (a, b) in pairs if a != b), min(keep, len(messages)))
            messages = messages[keep:]
        extends = head == self.head and keep == len(self.messages)
        return Request(
            head=Raw(_UNCHANGED if head == self.head else head),
            keep=keep,
            append=tuple(map(Raw, messages)),
            options=Raw(options),
            digest=self._digest(head, keep, messages, options),
            purpose=purpose,
            cold=None if extends else cold,
        )

    def body(self, request: Request) -> bytes:
        """Right both before and after `apply`."""
        fields = join_objects(self._head(request), bytes(request.options))
        messages = b",".join([*self.messages[: request.keep], *request.append])
        return b'%b,"messages":[%b]}' % (fields[:-1], messages)

    def matches(self, request: Request) -> bool:
        return request.keep <= len(self.messages) and request.digest == self._digest(
            self._head(request), request.keep, map(bytes, request.append), bytes(request.options)
        )

    def apply(self, request: Request) -> None:
        if request.purpose != "turn":
            return
        self.head = self._head(request)
        del self.messages[request.keep :], self._running[request.keep + 1 :]
        for message in map(bytes, request.append):
            self.messages.append(message)
            self._running.append(sha256(self._running[-1] + message).digest())

    def _head(self, request: Request) -> bytes:
        head = bytes(request.head)
        return self.head if head == _UNCHANGED else head

    def _digest(self, head: bytes, keep: int, messages: Iterable[bytes], options: bytes) -> str:
        running = self._running[keep]
        for message in messages:
            running = sha256(running + message).digest()
        return sha256(running + head + options).hexdigest()


def replay(entries: Iterable[Entry]) -> Iterator[tuple[int, Request, Wire]]:
    """Rebuild each request, and raise at the first whose digest differs.

    `wire.body(request)` gives its bytes, until the next one is taken.
    """
    wire, erased = Wire(), ""
    for entry in entries:
        event, seq = entry.event, entry.envelope.seq
        if isinstance(event, Erased):
            erased = f" Event {seq} was erased, and may have been a part of it."
        elif isinstance(event, Request):
            if not wire.matches(event):
                raise LogError(f"The request at event {seq} does not match its digest.{erased}")
            wire.apply(event)
            yield seq, event, wire
