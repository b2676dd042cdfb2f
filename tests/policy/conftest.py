import pytest

from abhed.core.events import Action
from abhed.core.settings.load import load_config
from abhed.execution.sandbox import Sandbox
from abhed.policy.gate import Gate, Scope


class Desk:
    """A real gate over a real sandbox, with no model and no log."""

    def __init__(self, config, sandbox):
        self.config, self.sandbox, self.gate = config, sandbox, Gate(config, sandbox)

    def scope(self, **fields):
        defaults = {"mode": self.config.settings.mode, "folder": self.sandbox.folder}
        return Scope("session", **(defaults | fields))

    async def call(self, tool, scope=None, by="model", /, **arguments):
        return await self.gate.judge(Action("c1", tool, arguments, by), scope or self.scope())

    async def bash(self, command):
        return await self.call("bash", command=command)

    async def verdicts(self, commands):
        return {command: (await self.bash(command)).verdict for command in commands}

    async def expect(self, verdict, commands):
        """`commands` is a list, or text with one on each line."""
        if isinstance(commands, str):
            commands = [line.strip() for line in commands.strip().split("\n")]
        found = await self.verdicts(commands)
        assert {command: it for command, it in found.items() if it != verdict} == {}


@pytest.fixture
def managed(tmp_path):
    return tmp_path / "managed.toml"


@pytest.fixture
async def desk(workspace, managed):
    """`await desk(mode="ask", allow=[...])`"""
    sandboxes = []

    async def opener(*, deny=(), ask=(), allow=(), trust=None, **flags):
        flags["permissions"] = {"deny": deny, "ask": ask, "allow": allow}
        config = load_config(workspace, flags, managed=managed, trust=trust)
        sandboxes.append(sandbox := Sandbox(config, attended=True))
        await sandbox.start()
        return Desk(config, sandbox)

    yield opener
    for sandbox in sandboxes:
        await sandbox.close()
