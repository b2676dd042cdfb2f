"""How long the quick probe takes on the local model, its import apart."""

import asyncio
import tempfile
import time
from pathlib import Path

from abhed.core.secrets import Secrets
from abhed.core.settings.load import load_config
from abhed.evals.probe.run import probe
from abhed.inference.local.source import gguf_for
from abhed.inference.router import Router

REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


async def _seconds(name: str, folder: str) -> float:
    began = time.monotonic()
    config = load_config(folder, {"model": name}, environ={"ABHED_HOME": folder})
    async with Router(config, Secrets()) as router:
        await probe(router, name)
    return time.monotonic() - began


def measure() -> dict[str, float]:
    name = f"local:{gguf_for(REPO, Path.home() / '.cache' / 'abhed-tests')}"
    with tempfile.TemporaryDirectory() as folder:
        return {"quick_probe_s": asyncio.run(_seconds(name, folder))}
