"""Settings for permissions and hooks, and the limits that only an administrator can set."""

from typing import Annotated

from msgspec import Meta

from abhed.core.events import Mode
from abhed.core.settings.sandbox import Tier
from abhed.core.settings.section import Positive, Section


class Permissions(Section, frozen=True):
    deny: tuple[str, ...] = ()
    """Rules for what never runs, in any mode."""
    ask: tuple[str, ...] = ()
    """Rules for what always needs a person's approval."""
    allow: tuple[str, ...] = ()
    """Rules for what runs without asking."""


class Hook(Section, frozen=True):
    command: Annotated[str, Meta(min_length=1)]
    """A shell command. It gets the event as JSON on standard input."""
    matcher: str = ""
    """A regular expression for the whole of the tool's name, in any case. Empty matches all."""
    timeout: Positive = 60
    """Seconds."""


class Hooks(Section, frozen=True):
    SessionStart: tuple[Hook, ...] = ()
    UserPromptSubmit: tuple[Hook, ...] = ()
    PreToolUse: tuple[Hook, ...] = ()
    PostToolUse: tuple[Hook, ...] = ()
    PreCompact: tuple[Hook, ...] = ()
    SubagentStop: tuple[Hook, ...] = ()
    Stop: tuple[Hook, ...] = ()
    SessionEnd: tuple[Hook, ...] = ()


class Limits(Section, frozen=True):
    """The `[limits]` table of managed.toml. An absent list permits all, and an empty one none."""

    modes: Annotated[tuple[Mode, ...], Meta(min_length=1)] | None = None
    """The modes that may be used."""
    least_tier: Tier | None = None
    """The weakest sandbox that may be used: none < landlock < process < microvm."""
    models: tuple[str, ...] | None = None
    """Patterns for `PROVIDER:MODEL`, such as `vllm:*`."""
    endpoints: tuple[str, ...] | None = None
    """URLs that a model's address must be, or be under. The host may hold `*`."""
    mcp_servers: tuple[str, ...] | None = None
    """Patterns for an MCP server's URL or whole command line."""
    allow_rules: bool = True
    """If false, only managed.toml can allow a call ahead of time, by a rule or a hook."""
    hooks: bool = True
    """If false, only the hooks in managed.toml run."""
    mounts: bool = True
    """If false, only managed.toml can add folders to the sandbox."""
    shell_escape: bool = True
    """If false, the terminal's `!command` is refused."""
    unprobed_models: bool = True
    """If false, a model is refused until `abhed models probe` has measured it."""
