"""What checkpoints cost in a tree of 20 files and in one of 50,000."""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from abhed.core.settings.load import load_config
from abhed.execution.checkpoints import Checkpoints


async def _call(checkpoints: Checkpoints, file: Path | None, *, prompt: bool = False) -> float:
    """Milliseconds, without the call's own write."""
    start = time.perf_counter()
    if prompt:
        checkpoints.begin()
    async with checkpoints.writing():
        paused = time.perf_counter()
        if file:
            file.write_text(str(start))
        start += time.perf_counter() - paused
    return (time.perf_counter() - start) * 1000


async def _tree(root: Path, count: int) -> dict[str, float]:
    for number in range(count):
        file = root / f"tree/{number // 1000}/{number // 20}/{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 20)
    config = load_config(root / "tree", {}, environ={"ABHED_HOME": str(root / "home")})
    one, two = Checkpoints(config, None, "one"), Checkpoints(config, None, "two")
    figures = {"first_checkpoint": await _call(one, file, prompt=True)}
    figures["repeat_checkpoint"] = await _call(one, file, prompt=True)
    figures["writing_call"] = median([await _call(one, file) for _ in range(50)])
    figures["call_that_changes_nothing"] = median([await _call(one, None) for _ in range(50)])
    await one.close()
    figures["new_session_checkpoint"] = await _call(two, file, prompt=True)
    await two.close()
    return {f"{name}_{count}_files_ms": value for name, value in figures.items()}


def measure() -> dict[str, float]:
    figures: dict[str, float] = {}
    for count in (20, 50_000):
        with tempfile.TemporaryDirectory() as root:
            figures |= asyncio.run(_tree(Path(root), count))
    return figures
