"""Which servers there are, and what each offered when it was last asked."""

import os
import re
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from abhed.core.errors import SettingsError
from abhed.core.events import ToolSpec
from abhed.core.secrets import Secrets
from abhed.core.settings.mcp import McpServer
from abhed.core.settings.schema import Config
from abhed.data.registry import Registry

_CATALOG = "catalog of "
_LONGEST_NAME = 64


class Catalog(Struct, frozen=True):
    tools: dict[str, ToolSpec] = {}
    """By our name for each. A spec's own name is the server's."""
    pins: dict[str, str] = {}
    """The digest of each definition as it was first seen, or last approved."""
    resources: bool = False
    error: str | None = None
    """Why the server could not be reached the last time."""

    def changed(self, name: str) -> bool:
        return self.pins[name] != pin(self.tools[name])

    def approving(self, *names: str) -> "Catalog":
        return replace(self, pins=self.pins | {name: pin(self.tools[name]) for name in names})

    def offering(self, specs: list[ToolSpec], *, resources: bool) -> "Catalog":
        """Pins outlive their tools, so that one cannot be withdrawn and come back changed."""
        tools: dict[str, ToolSpec] = {}
        for spec in specs:
            if (clash := tools.setdefault(legal(spec.name), spec)) is not spec:
                raise ValueError(f"its tools {clash.name!r} and {spec.name!r} get the same name")
        pins = {name: pin(spec) for name, spec in tools.items()} | self.pins
        return Catalog(tools, pins, resources)


def pin(spec: ToolSpec) -> str:
    return sha256(msgspec.json.encode(spec, order="sorted")).hexdigest()


def legal(name: str) -> str:
    """A name that rules can match and that carries no text, the same in every session."""
    plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII) or "_"
    if len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{sha256(name.encode()).hexdigest()[:8]}"


def checked(name: str, server: McpServer) -> McpServer:
    if name != legal(name):
        raise SettingsError(f"Name the MCP server {name!r} with letters, digits, - and _ alone.")
    if bool(server.command) == bool(server.url):
        raise SettingsError(f"The MCP server {name} needs a command or a url, and not both.")
    return server


async def servers(config: Config, registry: Registry) -> dict[str, McpServer]:
    """Those that `abhed mcp add` registered, then those of the settings."""
    added = {
        record.name: msgspec.convert(record.value, McpServer)
        for record in await registry.all("mcp")
        if not record.name.startswith(_CATALOG)
    }
    permitted = {name: each for name, each in added.items() if config.permits_server(each)}
    found = permitted | {legal(name): each for name, each in config.settings.mcp.items()}
    return {name: checked(name, found[name]) for name in sorted(found)}


async def load(registry: Registry, server: McpServer) -> Catalog | None:
    record = await registry.get("mcp", _key(server))
    return None if record is None else msgspec.convert(record.value, Catalog)


async def save(registry: Registry, server: McpServer, catalog: Catalog | None) -> None:
    await registry.put("mcp", _key(server), msgspec.to_builtins(catalog))


def _key(server: McpServer) -> str:
    """A server is known by what it runs or reaches, as two projects may use one name."""
    identity = msgspec.json.encode((server.command, server.args, server.url))
    return _CATALOG + sha256(identity).hexdigest()


def expanded(server: McpServer, secrets: Secrets) -> McpServer:
    """Fill in `${NAME}` and `${NAME:-default}`, as .mcp.json files expect."""

    def value(found: re.Match[str]) -> str:
        if (text := os.environ.get(found[1]) or found[2]) is None:
            raise SettingsError(f"the variable {found[1]} is not set")
        return text

    def fill(text: str) -> str:
        return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)

    env = {name: fill(text) for name, text in server.env.items()}
    headers = {name: fill(text) for name, text in server.headers.items()}
    secrets.learn(env)
    for name, text in headers.items():
        if re.search("(?i)auth|key|token|secret|cookie", name):
            secrets.add(text.rpartition(" ")[2])
    return replace(
        server,
        command=server.command and fill(server.command),
        args=tuple(map(fill, server.args)),
        url=server.url and fill(server.url),
        env=env,
        headers=headers,
    )
