"""What the relays cost with no rule, how fast they carry, and how long a commit takes."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from abhed.execution.relays import Relays
from abhed.tools.git import run_git
from tests.support.command import git
from tests.support.sandboxed import sandboxed

_MEGABYTES = 256


async def _allow(tool, arguments):
    return True


async def _timed(work) -> float:
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def _source(reader, writer):
    for _ in range(_MEGABYTES):
        writer.write(bytes(1 << 20))
        await writer.drain()
    writer.close()


async def _measure(folder: Path) -> dict[str, float]:
    figures = {}
    git(folder, "init", "-q")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    async with sandboxed(folder) as (config, context):
        await context.sandbox.run(["true"])
        relays = Relays(context.sandbox, config, _allow)
        figures["relays_first_command_ms"] = await _timed(relays.start())
        figures["relays_later_command_ms"] = median(
            [await _timed(relays.start()) for _ in range(99)]
        )
        await relays.close()
        command = "echo line >> file && git add file && git commit -qm Next"
        figures["commit_ms"] = median(
            [await _timed(run_git(context, command, "git")) for _ in "12345"]
        )
        assert git(folder, "rev-list", "--count", "HEAD") == "5\n"
    async with await asyncio.start_server(_source, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        rules = {"allow": [f"Connect(localhost:{port})"]}
        async with sandboxed(folder, permissions=rules) as (config, context):
            relays = Relays(context.sandbox, config, _allow)
            await relays.start()
            began = time.perf_counter()
            done = await context.sandbox.run(["bash", "-c", f"wc -c < /dev/tcp/127.0.0.1/{port}"])
            figures["relay_mib_per_s"] = _MEGABYTES / (time.perf_counter() - began)
            assert int(done.stdout) == _MEGABYTES << 20
            await relays.close()
    return figures


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as root:
        before = os.environ.copy()
        os.environ["ABHED_HOME"] = f"{root}/home"
        (folder := Path(root, "workspace")).mkdir()
        try:
            return asyncio.run(_measure(folder))
        finally:
            os.environ.clear()
            os.environ.update(before)
