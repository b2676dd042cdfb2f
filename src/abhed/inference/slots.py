"""Limits the requests at one endpoint, and favours the contexts that it still holds."""

import asyncio
from collections import deque

FEW = 8
"""A server with no more slots than this keeps about as many contexts."""
GRACE, LONGEST_RUN = 0.5, 8
"""A slot waits this many seconds for its session's next turn, this many turns in a row."""


class Slots:
    def __init__(self, count: int) -> None:
        self.count = self._free = count
        self._queue: deque[asyncio.Future[None]] = deque()
        self._kept: dict[str, tuple[asyncio.TimerHandle, int]] = {}

    async def take(self, session: str) -> int:
        """Returns how many turns in a row the session has gone ahead of the queue."""
        if kept := self._kept.pop(session, None):
            kept[0].cancel()
            return kept[1] + 1
        if self._free:
            self._free -= 1
            return 0
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._pass_on()
            raise
        return 0

    def give_back(self, session: str, run: int, *, returning: bool) -> None:
        """`returning` says that the session will ask again as soon as its calls have run."""
        worth = session and returning and self._queue and self.count <= FEW and run < LONGEST_RUN
        if worth and session not in self._kept:
            timer = asyncio.get_running_loop().call_later(GRACE, self._expire, session)
            self._kept[session] = timer, run
        else:
            self._pass_on()

    def _expire(self, session: str) -> None:
        del self._kept[session]
        self._pass_on()

    def _pass_on(self) -> None:
        while self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(None)
                return
        self._free += 1
