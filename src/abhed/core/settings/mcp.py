"""Settings for MCP servers."""

from abhed.core.settings.section import Positive, Section


class McpServer(Section, frozen=True):
    command: str | None = None
    """The program of a stdio server. It runs in a sandbox of its own."""
    args: tuple[str, ...] = ()
    """Its arguments. Absolute paths among them are mounted read-only."""
    env: dict[str, str] = {}
    """Its variables. Here, in `args`, `url` and `headers`, `${NAME}` is one of yours."""
    network: tuple[str, ...] = ()
    """The `HOST:PORT` places that it may connect to."""
    mounts: tuple[str, ...] = ()
    """More folders for it, read-only unless written `PATH:rw`."""
    write: bool = False
    """Whether it may change the workspace."""
    url: str | None = None
    """The address of a streamable HTTP server."""
    headers: dict[str, str] = {}
    """Sent with each HTTP request."""
    ca_file: str | None = None
    """A private CA to trust, beside the system's."""
    start_timeout: Positive = 15
    """Seconds in which it must start and list its tools."""
    call_timeout: Positive = 300
    """Seconds for one call."""
