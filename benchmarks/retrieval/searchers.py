"""A real sandbox and searcher on a code base."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from abhed.core.secrets import Secrets
from abhed.core.settings.load import load_config
from abhed.execution.sandbox import Sandbox
from abhed.inference.router import Router
from abhed.retrieval.searcher import Searcher


@asynccontextmanager
async def searching(folder: Path, **retrieval: object) -> AsyncIterator[Searcher]:
    config = load_config(str(folder), {"retrieval": retrieval})
    async with AsyncExitStack() as stack:
        sandbox, router = Sandbox(config, attended=True), Router(config, Secrets())
        stack.push_async_callback(router.close)
        stack.push_async_callback(sandbox.close)
        await sandbox.start()
        stack.push_async_callback((searcher := Searcher(sandbox, router)).close)
        yield searcher
