"""The microVM under software emulation: a boot, a warm VM's first command, and later ones."""

import asyncio
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from abhed.core.settings.load import load_config
from abhed.execution.microvm.pool import warm_pool
from abhed.execution.sandbox import Sandbox
from tests.support.microvm import VM, build_guest

ROUNDS = 5


async def _round(config) -> tuple[float, ...]:
    times = [time.perf_counter()]
    async with warm_pool(config):
        times.append(time.perf_counter())
        sandbox = Sandbox(config, attended=True)
        try:
            await sandbox.start()
            for _ in range(2):
                assert (await sandbox.run(["bash", "-c", "echo ready"])).stdout == b"ready\n"
                times.append(time.perf_counter())
        finally:
            await sandbox.close()
    return tuple((after - before) * 1000 for before, after in pairwise(times))


def measure() -> dict[str, float]:
    """The first command's time runs from asking for a sandbox, so it includes the mounts."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "work")).mkdir()
        environ = {"ABHED_HOME": str(build_guest(Path(name, "home")))}
        config = load_config(folder, {"sandbox": {"tier": "microvm", "vm": VM}}, environ=environ)
        samples = zip(*(asyncio.run(_round(config)) for _ in range(ROUNDS)), strict=True)
    keys = ("tcg_boot_ms", "tcg_warm_first_command_ms", "tcg_command_ms")
    return {key: round(median(values), 1) for key, values in zip(keys, samples, strict=True)}
