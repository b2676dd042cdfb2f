"""VMs that have booted and wait. Each is handed out once, and never comes back."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from abhed.core.errors import AbhedError
from abhed.core.settings.schema import Config
from abhed.execution.microvm import images
from abhed.execution.microvm.machine import Machine

_REFILL_AFTER = 0.5
_open: list["Pool"] = []
"""A pool belongs to the process, so that every sandbox that starts in it draws on the pool."""


class Pool:
    def __init__(self, config: Config) -> None:
        self._config, self._settings = config, config.settings.sandbox.vm
        self._waiting: list[Machine] = []
        self._timer: asyncio.TimerHandle | None = None

    def fill(self) -> None:
        self._timer = None
        while len(self._waiting) < self._settings.warm:
            self._waiting.append(Machine(self._config))

    async def ready(self) -> None:
        """Wait until it is full, and all have booted."""
        self.fill()
        for machine in list(self._waiting):
            await machine.ready()

    def take(self, config: Config) -> Machine | None:
        # A toolchain image is mounted afterwards, so any VM suits any image.
        if replace(config.settings.sandbox.vm, image=self._settings.image) != self._settings:
            return None
        # Later, so that a boot does not compete with this session's start.
        loop = asyncio.get_running_loop()
        self._timer = self._timer or loop.call_later(_REFILL_AFTER, self._refill)
        current = images.guest(config.home, checked=False)
        while self._waiting:
            if (machine := self._waiting.pop(0)).alive and machine.guest == current:
                return machine
            machine.destroy()
        return None

    def _refill(self) -> None:
        # The next session then boots a VM of its own, and is told what is wrong.
        with suppress(AbhedError, OSError):
            self.fill()

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        waiting, self._waiting = self._waiting, []
        await asyncio.gather(*(asyncio.to_thread(machine.destroy) for machine in waiting))


@asynccontextmanager
async def warm_pool(config: Config) -> AsyncIterator[Pool]:
    """Raises SandboxError unless its VMs boot, so entering it also tests the accelerator."""
    pool = Pool(config)
    try:
        await pool.ready()
        _open.append(pool)
        yield pool
    finally:
        with suppress(ValueError):
            _open.remove(pool)
        await pool.close()


def machine_for(config: Config) -> Machine:
    return next(filter(None, (pool.take(config) for pool in _open)), None) or Machine(config)
