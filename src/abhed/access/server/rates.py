"""Limits how often someone may ask, in this process."""

import math
import time

from abhed.access.server.refusal import Refusal

_MOST_TRACKED = 100_000


class Rates:
    def __init__(self) -> None:
        self._rested: dict[str, float] = {}
        """When each one's allowance will be whole again."""

    def count(self, who: str, per_minute: int) -> None:
        """A minute's worth may come at once."""
        now = time.monotonic()
        rested = max(self._rested.pop(who, now), now)
        wait = rested + 60 / per_minute - now - 60
        self._rested[who] = rested if wait > 1e-6 else rested + 60 / per_minute
        if len(self._rested) > _MOST_TRACKED:
            del self._rested[next(iter(self._rested))]
        if wait > 1e-6:
            said = f"That is over the limit of {per_minute:,} requests a minute. Wait, then retry."
            raise Refusal(429, said, retry_after=math.ceil(wait))
