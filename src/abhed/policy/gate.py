"""The door that every call of every agent passes."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from abhed.core.events import Action, Decision, Json, Mode
from abhed.core.settings.schema import Config

_READS = {"read", "grep", "glob", "job", "plan", "recall", "compact", "task", "search", "skill"}


class Finished(Protocol):
    @property
    def code(self) -> int: ...
    @property
    def stdout(self) -> bytes: ...
    @property
    def stderr(self) -> bytes: ...


class Workspace(Protocol):
    """What policy needs of the sandbox."""

    folder: str
    tier: str

    async def resolve(self, paths: Sequence[str]) -> list[str]: ...

    async def run(
        self,
        argv: Sequence[str],
        *,
        folder: str | None = None,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
    ) -> Finished: ...


class Scope(Struct, frozen=True):
    """Who is calling, and from where."""

    session: str
    mode: Mode
    folder: str
    """The shell's folder."""
    tools: tuple[str, ...] | None = None
    """A subagent's tools, if it may not use them all."""
    checks: tuple[str, ...] = ()
    """Commands that the user named, such as --verify. The harness runs them without asking."""


class HookResult(Struct, frozen=True):
    block: str | None = None
    """Why the hook objects, if it does."""
    halt: bool = False
    """It asked for the run to end."""
    context: str = ""
    """Text that it wants the model to see."""


class Gate:
    def __init__(self, config: Config, workspace: Workspace) -> None:
        self._config, self._workspace = config, workspace

    async def judge(self, action: Action, scope: Scope) -> Decision:
        """Walk the steps up to the callback, which is the caller's: an `ask` goes to it."""
        if scope.tools is not None and action.tool not in scope.tools:
            return Decision(action.call, "deny", "deny", f"This agent may not use {action.tool}.")
        if action.tool in _READS or scope.mode == "bypass":
            return Decision(action.call, "allow", "mode")
        if action.by == "harness" and action.arguments.get("command") in scope.checks:
            return Decision(action.call, "allow", "allow", "The user named this check.")
        if scope.mode == "plan":
            return Decision(action.call, "deny", "mode", "Plan mode allows only reading.")
        if scope.mode == "auto" and (action.tool != "bash" or self._workspace.tier == "process"):
            return Decision(action.call, "allow", "mode")
        return Decision(action.call, "ask", "callback", f"The {scope.mode} mode asks first.")

    def hooked(self, event: str) -> bool:
        """Whether any hook listens for this event, so that a costly payload can be skipped."""
        return False

    async def fire(self, event: str, scope: Scope, payload: Json) -> HookResult:
        """Run the hooks of any event but PreToolUse, which is a step of `judge`."""
        return HookResult()

    def grant(self, rules: Sequence[str]) -> None:
        """Keep the rules that the user allowed with "always"."""

    def permits_mode(self, mode: Mode) -> bool:
        return True
