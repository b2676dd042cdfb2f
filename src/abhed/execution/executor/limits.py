"""Limits on memory and processes.

The kernel's own limits are for one process, or ignore root, and control groups need privileges.
So while commands run, the executor also counts for itself, and ends whatever is over.
"""

from __future__ import annotations

import os
import resource
import time
from contextlib import suppress

from . import processes
from .hub import Hub

_TICK, _CENSUS, THREADS_EACH = 0.02, 0.5, 8


def _host_tasks() -> int:
    with open("/proc/loadavg") as file:
        return int(file.read().split()[3].partition("/")[2])


def _lower(kind: int, value: int, *, firmly: bool) -> None:
    soft, hard = resource.getrlimit(kind)
    value = value if soft == resource.RLIM_INFINITY else min(value, soft)
    resource.setrlimit(kind, (value, value if firmly else hard))


def impose(hub: Hub, memory: int, most: int) -> None:
    # Not RLIMIT_AS: node, Go and the JVM reserve far more addresses than they use. Sanitizers
    # map terabytes even so, and may raise this one; the count below still holds them.
    _lower(resource.RLIMIT_DATA, memory, firmly=False)
    _lower(resource.RLIMIT_NPROC, _host_tasks() + most * THREADS_EACH, firmly=True)
    _lower(resource.RLIMIT_CORE, 0, firmly=False)
    hub.ticker = _Watchdog(memory, most).tick


def _unshared(pid: int, resident: int) -> int:
    """Forked workers share most of their pages, which must not be counted once for each."""
    with suppress(OSError), open(f"/proc/{pid}/smaps_rollup") as file:
        return next((int(line.split()[1]) << 10 for line in file if line[:4] == "Pss:"), 0)
    return resident


class _Watchdog:
    def __init__(self, memory: int, most: int) -> None:
        self._memory, self._most = memory, most
        self._looked = self._counted = time.monotonic()
        self._tasks = _host_tasks()

    def tick(self) -> float | None:
        """Returns the time until it wants to be called again."""
        if processes.alone():
            return None
        if (now := time.monotonic()) - self._looked >= _TICK:
            self._looked, tasks = now, _host_tasks()
            if now - self._counted >= _CENSUS or tasks - self._tasks > self._most // 4:
                self._counted, self._tasks = now, tasks
                self._count()
        return _TICK

    def _count(self) -> None:
        found = processes.census(os.getpid())
        threads = sum(threads for threads, _ in found.values())
        if len(found) > self._most or threads > self._most * THREADS_EACH:
            processes.announce(f"over the limit of {self._most} processes (sandbox.processes)")
            processes.kill_all()
        elif sum(resident for _, resident in found.values()) > self._memory:
            sizes = {pid: _unshared(pid, resident) for pid, (_, resident) in found.items()}
            if sum(sizes.values()) > self._memory:
                processes.announce(f"over {self._memory >> 20} MiB of memory (sandbox.memory_mb)")
                processes.kill([max(sizes, key=sizes.__getitem__)])
