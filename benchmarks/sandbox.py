"""What the sandbox costs: its start, a command, and its masks on a tree of 100,000 files."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from abhed.core.settings.load import load_config
from abhed.execution.sandbox import Sandbox

FOLDERS, FILES_EACH = 5000, 20


async def _timed(work) -> float:
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def _call(sandbox: Sandbox) -> None:
    await sandbox.refresh()
    await sandbox.run(["bash", "-c", "echo > changed"])
    await sandbox.settle()


async def _figures(top: Path, name: str, tier: str, deny: list[str]) -> dict[str, float]:
    flags = {"sandbox": {"tier": tier}, "permissions": {"deny": deny}}
    config = load_config(top / "tree", flags, environ={"ABHED_HOME": str(top / "home")})
    samples = []
    for _ in range(5):
        sandbox = Sandbox(config, attended=True)
        start, first = await _timed(sandbox.start()), await _timed(sandbox.refresh())
        call = median([await _timed(_call(sandbox)) for _ in range(30)])
        samples.append((start, first, call, await _timed(sandbox.close())))
    keys = ("start", "first_walk", "command", "close")
    columns = zip(keys, zip(*samples, strict=True), strict=True)
    return {f"{name}_{key}_ms": round(median(values), 2) for key, values in columns}


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        for number in range(FOLDERS):
            folder = top / "tree" / f"p{number // 50}" / f"m{number}"
            folder.mkdir(parents=True)
            for file in range(FILES_EACH):
                os.mknod(folder / f"f{file}.py")
        (top / "tree/p1/.env").touch()
        return {
            **asyncio.run(_figures(top, "process", "process", [])),
            **asyncio.run(_figures(top, "masked", "process", ["Read(.env)", "Read(*.pem)"])),
            **asyncio.run(_figures(top, "landlock", "landlock", [])),
        }
