"""The whole of the settings, and the layers that they came from."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from abhed.core.events import Conduct, Json, Mode, Role
from abhed.core.home import Home
from abhed.core.settings.mcp import McpServer
from abhed.core.settings.models import Choice, ModelSettings, Provider
from abhed.core.settings.policy import Permissions
from abhed.core.settings.sandbox import SandboxSettings
from abhed.core.settings.section import Count, Positive, Section


class Subagents(Section, frozen=True):
    concurrency: Count = 20
    depth: Annotated[int, Meta(ge=0)] = 1
    max_turns: Count = 60


class Settings(Section, frozen=True):
    model: str | None = None
    base_url: str | None = None
    context_window: Count | None = None
    effort: str | None = None
    tool_calls: Literal["native", "text", "guided"] | None = None
    dialect: str | None = None
    task_class: str | None = None
    strategy: str | None = None
    verify: str | None = None
    output_schema: Json | None = None
    mode: Mode = "auto"
    max_turns: Count | None = None
    max_tokens: Count | None = None
    timeout: Positive | None = None
    providers: dict[str, Provider] = {}
    models: dict[str, ModelSettings] = {}
    roles: dict[Role, Choice] = {}
    task_classes: dict[str, Choice] = {}
    sandbox: SandboxSettings = SandboxSettings()
    permissions: Permissions = Permissions()
    conduct: Conduct = Conduct()
    subagents: Subagents = Subagents()
    mcp: dict[str, McpServer] = {}


class Config(Struct, frozen=True):
    """The settings in force for one workspace."""

    settings: Settings
    home: Home
    folder: str
    """The workspace's real path."""
    flags: Json
    """The layer that the caller gave."""
    trusted: bool = False
    """Whether the user has trusted the project's own settings as they are now."""
    warnings: tuple[str, ...] = ()
