"""Runs one of the user's own programs outside the sandbox."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress


async def run_outside(
    argv: Sequence[str], seconds: float, env: Mapping[str, str] | None = None
) -> tuple[int, bytes, bytes]:
    """Its exit code and outputs. Raises TimeoutError, once its whole group is killed."""
    # Never in the workspace, where the model can write.
    process = await asyncio.create_subprocess_exec(
        *argv,
        env=env,
        cwd="/",
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        stdout, stderr = await asyncio.wait_for(process.communicate(), seconds)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    return await process.wait(), stdout, stderr
