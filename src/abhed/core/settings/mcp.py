"""Settings for MCP servers."""

from abhed.core.settings.section import Section


class McpServer(Section, frozen=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    url: str | None = None
