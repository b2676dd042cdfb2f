from contextlib import AsyncExitStack

import pytest

from abhed.core.secrets import Secrets
from abhed.inference.router import Router
from abhed.retrieval.searcher import Searcher
from tests.support.sandboxed import sandboxed

SHOP = {
    "shop/cart.py": '''\
from shop.money import round_cents


class Cart:
    """What a customer is about to buy."""

    def total(self):
        # round_cents is applied once, at the end.
        return round_cents(sum(self.prices))


class GiftCart(Cart):
    def wrap(self):
        return "round_cents"
''',
    "shop/money.py": '''\
def round_cents(amount):
    """Round half to even, as banks do."""
    return round(amount, 2)
''',
    "shop/sessions.py": '''\
def purgeStaleLogins(db):
    """Delete the sessions that have expired."""
    db.execute("DELETE FROM sessions WHERE deadline < now()")
''',
    "tests/test_money.py": """\
from shop.money import round_cents


def test_halves():
    assert round_cents(0.125) == 0.12
""",
    "docs/deploy.md": "# Deploying\n\nPush a tag.\n\n## Rolling back\n\nPin the previous image.\n",
}


@pytest.fixture
def write(workspace):
    def writer(files):
        for name, content in files.items():
            (path := workspace / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    return writer


@pytest.fixture
def shop(write):
    write(SHOP)


@pytest.fixture
async def searching(workspace):
    """`await searching(retrieval={...})`: a searcher in a real sandbox."""
    async with AsyncExitStack() as stack:

        async def start(tenant="local", **flags):
            config, context = await stack.enter_async_context(sandboxed(workspace, **flags))
            router = Router(config, Secrets())
            stack.push_async_callback(router.close)
            searcher = Searcher(context.sandbox, router, tenant=tenant)
            stack.push_async_callback(searcher.close)

            async def places(query, *tiers):
                answer = await searcher.search(query, tiers=tiers)
                return [(hit.path, hit.line, hit.tier) for hit in answer.hits]

            searcher.places = places
            return searcher

        yield start
