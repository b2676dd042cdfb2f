from contextlib import AsyncExitStack

import pytest

from abhed.core.settings.load import load_config
from abhed.execution.checkpoints import Checkpoints
from abhed.execution.sandbox import Sandbox
from tests.support.checkpointed import Chat


@pytest.fixture
async def chat(workspace):
    """`await chat()` opens a real sandbox on the workspace, with its checkpoints."""
    async with AsyncExitStack() as stack:

        async def opener(session="one", limits=None, **flags):
            config = load_config(workspace, flags)
            sandbox = Sandbox(config, attended=True)
            stack.push_async_callback(sandbox.close)
            await sandbox.start()
            checkpoints = Checkpoints(config, sandbox, session, limits)
            stack.push_async_callback(checkpoints.close)
            return Chat(sandbox, checkpoints)

        yield opener


@pytest.fixture(params=["walked", "watched"])
def either_size(request, workspace):
    """A small tree is walked after each call, and a larger one is watched."""
    for number in range(120 if request.param == "watched" else 0):
        (workspace / f"padding-{number}").touch()
