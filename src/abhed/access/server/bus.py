"""Tells streams that a session has news. The store is the truth: a bus may drop what it likes."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol

from abhed.core.entry import Delta, Entry

News = Entry | Delta | None
"""None says only to look again: at the store, and at the session's status."""
BACKLOG = 2000


class Mailbox:
    def __init__(self) -> None:
        self._news: list[News] = []
        self._some = asyncio.Event()

    def put(self, news: News) -> None:
        if len(self._news) >= BACKLOG:
            self._news = [None]
        self._news.append(news)
        self._some.set()

    async def take(self, seconds: float) -> list[News]:
        """All that has come. Empty if nothing did in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._some.wait()
        self._some.clear()
        news, self._news = self._news, []
        return news


class Bus(Protocol):
    def publish(self, tenant: str, session: str, news: News) -> None: ...

    def subscribe(self, tenant: str, session: str) -> AbstractContextManager[Mailbox]: ...

    def rouse(self) -> None:
        """Have every stream of this process look again."""


class LocalBus:
    def __init__(self) -> None:
        self._boxes: dict[tuple[str, str], list[Mailbox]] = {}

    def publish(self, tenant: str, session: str, news: News) -> None:
        for box in self._boxes.get((tenant, session), ()):
            box.put(news)

    def rouse(self) -> None:
        for tenant, session in self._boxes:
            self.publish(tenant, session, None)

    @contextmanager
    def subscribe(self, tenant: str, session: str) -> Iterator[Mailbox]:
        boxes, box = self._boxes.setdefault((tenant, session), []), Mailbox()
        boxes.append(box)
        try:
            yield box
        finally:
            boxes.remove(box)
            if not boxes:
                del self._boxes[tenant, session]
