"""How managed.toml caps the layers beneath it.

Its mode is the widest, its tier the weakest and its budgets the largest that may be used. Its
rules, hooks and other lists add to the rest. Any other value that it gives is fixed.
"""

from typing import get_args

from msgspec import convert
from msgspec.structs import replace

from abhed.core.events import Json, Mode
from abhed.core.settings.central import Central
from abhed.core.settings.layer import Layer, merged
from abhed.core.settings.policy import Limits
from abhed.core.settings.schema import BUDGETS, TIERS, Settings, endpoint_within, server_within

MANAGED = "/etc/abhed/managed.toml"
MODES: tuple[Mode, ...] = get_args(Mode)
"""From the strictest."""


class ManagedSettings(Settings, frozen=True):
    limits: Limits = Limits()
    central: Central | None = None


def limits_of(managed: Layer) -> Limits:
    """The `[limits]` table, and the limits that the file's other settings imply."""
    table = managed.table
    limits = convert(table.get("limits", {}), Limits)
    if limits.modes is None and "mode" in table:
        limits = replace(limits, modes=MODES[: MODES.index(table["mode"]) + 1])
    if limits.least_tier is None:
        limits = replace(limits, least_tier=table.get("sandbox", {}).get("tier"))
    if limits.models is None and "model" in table:
        choices = [*table.get("roles", {}).values(), *table.get("task_classes", {}).values()]
        named = tuple(each["model"] for each in (table, *choices) if "model" in each)
        limits = replace(limits, models=named)
    if limits.endpoints is None and "base_url" in table:
        providers = table.get("providers", {}).values()
        urls = tuple(each["base_url"] for each in (table, *providers) if "base_url" in each)
        limits = replace(limits, endpoints=urls)
    return limits


def within(limits: Limits, layer: Layer, warnings: list[str]) -> Layer:
    """A lower layer, without the parts that only managed.toml may give."""
    table = dict(layer.table)

    def drop(section: str, key: str) -> None:
        if table.get(section, {}).get(key):
            warnings.append(f"The managed settings ignore {section}.{key} in {layer.source}.")
            table[section] = {name: it for name, it in table[section].items() if name != key}

    if not limits.allow_rules:
        drop("permissions", "allow")
    if not limits.mounts:
        drop("sandbox", "mounts")
    if not limits.hooks:
        for event in table.get("hooks", {}):
            drop("hooks", event)
    for name, server in table.get("mcp", {}).items():
        line = " ".join((server.get("command") or "", *server.get("args", ())))
        if not server_within(limits, line.strip(), server.get("url")):
            drop("mcp", name)
    return replace(layer, table=table)


def capped(lower: Json, managed: Layer, limits: Limits, warnings: list[str]) -> Json:
    fixed = {key: value for key, value in managed.table.items() if key not in ("limits", "central")}
    if not managed.table:
        return lower
    result = merged(lower, fixed)
    result["mcp"] = lower.get("mcp", {}) | fixed.get("mcp", {})
    for name, provider in fixed.get("providers", {}).items():
        theirs = lower.get("providers", {}).get(name, {})
        if url := provider.get("base_url"):
            # The way to a managed server is fixed. Each user still brings a key of their own.
            keys = {key: it for key, it in theirs.items() if key.startswith(("api_key", "client_"))}
            result["providers"] = result["providers"] | {name: keys | provider}
            chosen = (result.get("model") or "").partition(":")[0] == name
            if chosen and not endpoint_within([url], result.get("base_url") or url):
                result["base_url"] = fixed.get("base_url")
    for key in BUDGETS:
        if given := [table[key] for table in (lower, fixed) if table.get(key)]:
            result[key] = min(given)
    if limits.modes:
        wanted = MODES.index(lower.get("mode") or fixed.get("mode", "auto"))
        nearest = [*reversed(MODES[: wanted + 1]), *MODES[wanted + 1 :]]
        result["mode"] = next(mode for mode in nearest if mode in limits.modes)
    if least := limits.least_tier:
        named = lower.get("sandbox", {}).get("tier") or fixed.get("sandbox", {}).get("tier")
        # With no tier named, the best that works is used, and that is at least Landlock.
        tier = max(named or least, least, key=TIERS.index)
        if named or TIERS.index(tier) > TIERS.index("landlock"):
            result["sandbox"] = result.get("sandbox", {}) | {"tier": tier}
    warnings += _overruled(lower, result)
    return result


def _overruled(lower: Json, result: Json, start: str = "") -> list[str]:
    said = []
    for key, value in lower.items():
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            said += _overruled(value, result[key], f"{start}{key}.")
        elif not isinstance(value, list | tuple) and result.get(key) != value:
            now = "" if start.endswith("env.") or not result.get(key) else f" It is {result[key]}."
            said.append(f"The managed settings overrule {start}{key}.{now}")
    return said
