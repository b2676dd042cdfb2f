"""Keeps the logs that laptops report to open for a while: opening one verifies all of it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from abhed.data.log import Log, Store

MOST = 200
Key = tuple[str, str]


@dataclass
class Held:
    log: Log
    events: int


class HeldLogs:
    def __init__(self) -> None:
        self._idle: dict[Key, Held] = {}
        """Least recently used first."""
        self._turns: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def use(self, tenant: str, store: Store, session: str) -> AsyncIterator[Held]:
        """One that fails is closed, so the next use opens it afresh."""
        async with self._turns.setdefault((tenant, session), asyncio.Lock()):
            if (held := self._idle.pop((tenant, session), None)) is None:
                log, history = await store.drive(session)
                held = Held(log, len(history))
            try:
                yield held
            except BaseException:
                await held.log.close()
                raise
            self._idle[tenant, session] = held
        if len(self._idle) > MOST:
            await self.release(*next(iter(self._idle)))

    async def release(self, tenant: str, session: str) -> None:
        async with self._turns.setdefault((tenant, session), asyncio.Lock()):
            if held := self._idle.pop((tenant, session), None):
                await held.log.close()

    async def close(self) -> None:
        for key in [*self._idle]:
            await self.release(*key)
