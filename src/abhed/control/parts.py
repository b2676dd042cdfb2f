"""The live things that a driver works with. None of them holds session state."""

import asyncio
from dataclasses import dataclass, field

from abhed.control.budget import Budget
from abhed.control.journal import Journal
from abhed.core.entry import Listener
from abhed.core.secrets import Secrets
from abhed.core.settings.schema import Config
from abhed.data.artifacts import Artifacts
from abhed.data.log import Store
from abhed.execution.sandbox import Sandbox
from abhed.inference.model import Model
from abhed.inference.router import Router
from abhed.policy.gate import Gate, HookResult, Scope
from abhed.tools.tool import Tool


@dataclass
class Parts:
    """What a session shares with its subagents."""

    config: Config
    store: Store
    artifacts: Artifacts
    sandbox: Sandbox
    gate: Gate
    router: Router
    secrets: Secrets
    user: str
    attended: bool
    """Whether someone is there to answer an approval."""
    slots: asyncio.Semaphore
    """Limits how many subagents run at once."""
    tools: list[Tool] = field(default_factory=list)
    """Beyond the built-in ones."""
    indexes: list[str] = field(default_factory=list)
    """Short lists of what can be loaded on demand. They follow ABHED.md."""
    listeners: list[Listener] = field(default_factory=list)
    journals: dict[str, Journal] = field(default_factory=dict)
    """The sessions that this process is driving, by id."""


@dataclass
class Agent:
    """What belongs to one session."""

    parts: Parts
    journal: Journal
    model: Model
    budget: Budget
    tools: dict[str, Tool] = field(default_factory=dict)
    entered: set[str] = field(default_factory=set)
    """Folders that have been searched for an ABHED.md."""
    awaited: set[str] = field(default_factory=set)
    """The calls for which an answer is being waited for."""

    def scope(self, folder: str | None = None) -> Scope:
        state = self.journal.state
        setup = state.setup
        checks = tuple(filter(None, (setup.verify, setup.conduct.check_before_finish)))
        root = self.parts.journals[self.journal.session.partition(".")[0]].state.setup
        # A subagent follows the user's changes of mode, unless it was started read-only.
        mode = "plan" if setup.mode == "plan" else root.mode
        return Scope(self.journal.session, mode, folder or state.folder, setup.tools, checks)

    async def fire(self, event: str, **payload: object) -> HookResult:
        return await self.parts.gate.fire(event, self.scope(), payload)
