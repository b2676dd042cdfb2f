from contextlib import AsyncExitStack

import pytest

from tests.support.served import router_for


@pytest.fixture
async def routed(workspace, model):
    """`await routed("vllm:m", {"retries": 1}, effort="low")`: a router on the scripted server."""
    async with AsyncExitStack() as stack:

        async def make(name="openai:scripted", provider=None, **flags):
            router = router_for(workspace, name, model.url, provider, **flags)
            return await stack.enter_async_context(router)

        yield make


@pytest.fixture
def served(routed):
    async def make(*given, **flags):
        return await (await routed(*given, **flags)).model()

    return make
