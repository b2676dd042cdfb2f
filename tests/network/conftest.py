from contextlib import AsyncExitStack

import pytest

from abhed.execution.relays import Relays
from abhed.tools.shell import Shell
from tests.support.sandboxed import plain_user, sandboxed
from tests.support.web_server import serving


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    return plain_user(monkeypatch, tmp_path / "user")


@pytest.fixture
def served(tmp_path):
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "page").write_text("canary page")
    return folder


@pytest.fixture
def site(served):
    """On an address that commands reach by the proxy, as they would another machine."""
    with serving(served, address="127.0.0.2") as server:
        yield server


class Network:
    """`approved` holds the places to which the user would say yes."""

    def __init__(self, config, context, approved):
        self.context, self.sandbox, self.asked = context, context.sandbox, []
        self.relays, self.shell = Relays(self.sandbox, config, self._permit), Shell()
        self._rules = [*config.settings.permissions.allow, *(f"Connect({p})" for p in approved)]

    async def _permit(self, tool, arguments):
        self.asked.append(f"{tool.title()}({':'.join(map(str, arguments.values()))})")
        return self.asked[-1] in self._rules

    async def bash(self, command, **options):
        await self.relays.start()
        return await self.shell.bash(self.context, command, **options)

    async def output(self, command):
        result = await self.bash(command)
        assert result.ok, result
        return result.output

    async def python(self, code):
        return await self.output(f"/usr/bin/python3 - <<'END'\n{code}\nEND")


@pytest.fixture
async def network(workspace):
    async with AsyncExitStack() as stack:

        async def make(*allow, approved=(), ask=()):
            opened = sandboxed(workspace, permissions={"allow": allow, "ask": ask})
            made = Network(*await stack.enter_async_context(opened), approved)
            stack.push_async_callback(made.relays.close)
            return made

        yield make
