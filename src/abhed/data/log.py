"""What every event store offers."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from msgspec import Struct

from abhed.core.entry import Entry
from abhed.core.events import Event, StopReason
from abhed.core.inbox import Letter, Posted

E = TypeVar("E", bound=Event)


class Summary(Struct, frozen=True):
    id: str
    folder: str
    model: str
    title: str
    updated: datetime
    events: int
    reason: StopReason | None
    """None while it runs, and after a crash."""


class Log(Protocol):
    """The right to append to one session. At most one exists at a time."""

    session: str

    async def append(
        self,
        events: Sequence[Event],
        *,
        actor: str | None = None,
        sync: bool = False,
        taking: int | None = None,
    ) -> list[Entry]:
        """Add all the events or none, and remove the letter `taking` with them.

        With `sync`, they are on disk when this returns.
        """

    async def erase(self, seqs: Sequence[int], reason: str, actor: str) -> None:
        """Remove the content of events for good, and leave a tombstone."""

    async def post(self, letter: Letter, actor: str) -> None: ...

    async def letters(self) -> list[Posted]:
        """The inbox, oldest first."""

    async def close(self) -> None: ...


class Store(Protocol):
    """One tenant's sessions. A subagent's id is its parent's, a dot and a suffix."""

    async def drive(self, session: str) -> tuple[Log, list[Entry]]:
        """Become the session's one writer, creating it if need be. Its history is verified."""

    async def read(self, session: str, after: int = 0) -> list[Entry]: ...

    async def latest(self, session: str, kind: type[E]) -> E | None:
        """The last event of a kind."""

    async def verify(self, session: str) -> int:
        """Return the number of events, or raise a LogError that names the first bad one."""

    async def post(self, session: str, letter: Letter, actor: str) -> None: ...

    async def find(self, prefix: str) -> str:
        """Return the one session whose id starts so."""

    async def children(self, session: str) -> list[str]:
        """The session's subagents, at any depth."""

    async def recent(self, limit: int, folder: str | None = None) -> list[Summary]:
        """Root sessions, latest first."""


def root_of(session: str) -> str:
    return session.partition(".")[0]
