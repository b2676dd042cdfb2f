"""`abhed doctor --airgap`: all that the settings can reach. It connects to nothing."""

import os
import re
from collections.abc import Iterator
from typing import Literal

from msgspec import to_builtins

from abhed.core.errors import AbhedError
from abhed.core.routes import proxy_for
from abhed.core.secrets import Secrets
from abhed.core.settings.schema import Config
from abhed.data.registry import FolderRegistry
from abhed.execution.diagnose import network_of
from abhed.inference.providers import LOCAL, addresses_of, named_models
from abhed.tools.mcp.catalog import servers

Line = tuple[Literal["ok", "warn", "FAIL"], str]
_NOT_ADDRESSES = ("env", "headers", "extra_body", "output_schema", "hooks", "permissions", "args")
_ADDRESSES = ("url", "postgres", "network", "address", "endpoint")


async def endpoints(config: Config) -> list[Line]:
    registry, settings = FolderRegistry(config.home.state), config.settings
    probed = {each.name: (each.value or {}).get("address") for each in await registry.all("models")}
    lines: list[Line] = []
    for name in dict.fromkeys([*named_models(config), *probed]):
        lines += _model(config, name, probed.get(name))
    table = to_builtins(settings) | {"mcp": to_builtins(await servers(config, registry))}
    lines += [("ok", f"{key}: {_shown(address)}") for key, address in _addresses(table, "")]
    for verdict, how in (("allow", "unasked"), ("ask", "once approved")):
        for rule in getattr(settings.permissions, verdict):
            if rule.startswith("Connect"):
                wide = "*" in rule or "(" not in rule
                lines.append(("warn" if wide else "ok", f"{rule}: commands may connect, {how}."))
    if settings.mode == "bypass":
        lines.append(("warn", "In bypass mode, commands may connect wherever no rule denies."))
    elif not {"Connect", "Connect(*)"} & set(settings.permissions.deny):
        lines.append(("ok", "Other connections need approval. To forbid them, deny Connect."))
    for layer in config.layers:
        if layer.origin != "project" and any(layer.table.get("hooks", {}).values()):
            lines.append(("warn", f"Hooks in {layer.source} run outside, with your network."))
    for name, provider in settings.providers.items():
        if provider.api_key_command:
            lines.append(("warn", f"providers.{name}.api_key_command runs with your network."))
    secrets = Secrets(os.environ)
    return [(status, secrets.mask(text)) for status, text in lines] or [("ok", "There are none.")]


def _model(config: Config, name: str, remembered: str | None) -> list[Line]:
    if name.startswith(f"{LOCAL}:"):
        source = os.path.expanduser(name.partition(":")[2])
        if os.path.exists(source) or os.path.exists(source.rpartition(":")[0]):
            return [("ok", f"{name}: a process on this machine.")]
        return [("warn", f"{name} is no file here. A hub name is downloaded from huggingface.co.")]
    try:
        return [("ok", f"{name}: {_shown(url)}") for url in addresses_of(config, name, remembered)]
    except AbhedError as error:
        return [("warn", str(error))]


def _addresses(value: object, key: str) -> Iterator[tuple[str, str]]:
    """By their form as well as their keys, so that a new setting cannot be left out."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in _NOT_ADDRESSES or key in ("mcp", "providers"):
                yield from _addresses(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _addresses(inner, key)
    elif (
        value
        and isinstance(value, str)
        and (key.endswith(_ADDRESSES) or re.match(r"\w+://", value))
    ):
        yield key, value


def _shown(address: str) -> str:
    bare = _bare(address)
    try:
        proxy = proxy_for(bare) if bare.startswith(("http://", "https://")) else None
    except ValueError:
        proxy = None
    return f"{bare}, through the proxy {_bare(proxy)}" if proxy else bare


def _bare(address: str) -> str:
    if "://" not in address and "=" in address:
        return " ".join(re.findall(r"\b(?:host|hostaddr|port|service)\s*=\s*\S+", address))
    return re.sub(r"(?<=://).*@", "", address).partition("?")[0]


async def isolation(config: Config) -> list[Line]:
    try:
        tier, found = await network_of(config)
    except AbhedError as error:
        return [("FAIL", str(error))]
    if not found["sockets"]:
        return [("ok", f"In the {tier} sandbox, the kernel refuses to make a network socket.")]
    facts = "; ".join(
        f"{key}: {', '.join(found[key]) or 'none'}" for key in ("interfaces", "routes")
    )
    if tier == "none" or found["routes"]:
        return [("FAIL", f"Commands have this machine's network ({facts}). Use another tier.")]
    return [("ok", f"The {tier} sandbox has no route beyond its own loopback ({facts}).")]
