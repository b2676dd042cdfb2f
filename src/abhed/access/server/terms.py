"""A session's settings: its owner's, under its tenant's, under the organisation's."""

from msgspec import convert
from msgspec.structs import replace

from abhed.core.events import Json
from abhed.core.settings.layer import Layer, checked, merged
from abhed.core.settings.load import reloaded
from abhed.core.settings.managed import capped, limits_of, within
from abhed.core.settings.schema import Config, Settings
from abhed.core.settings.server import ServerSettings, TenantLimits, tenant_layer
from abhed.data.team.people import Tenant

_NEVER = ("Bash(git push *)", "Expose(*)")
"""These would act as the server: with its credentials, and on its ports."""
_THIS_MACHINE = ("localhost", "127.*", "0.*", "169.254.*", "[::1]", "[::]")


def session_config(
    base: Config, server: ServerSettings, tenant: Tenant, folder: str, options: Json
) -> Config:
    """The workspace's own settings are never trusted, so they can only tighten."""
    policy, warnings = tenant_layer(tenant.tenant, tenant.policy), list[str]()
    limits = limits_of(policy)
    asked = within(limits, checked(Layer("flags", "the options", options), Settings), warnings)
    flags = capped(asked.table, policy, limits, warnings)
    places = _THIS_MACHINE if server.network else ("*",)
    denied = [*_NEVER, *(f"Connect({host}:*)" for host in places)]
    tier = base.settings.sandbox.tier or "process"
    flags = merged(flags, {"permissions": {"deny": denied}, "sandbox": {"tier": tier}})
    config = reloaded(replace(base, folder=folder, flags=flags))
    own = convert(policy.table.get("limits", {}), TenantLimits)
    narrowed = replace(config.limits, allow_rules=config.limits.allow_rules and own.allow_rules)
    return replace(config, foreign=True, limits=narrowed, warnings=(*warnings, *config.warnings))


def tenant_permits(base: Config, tenant: Tenant, model: str) -> bool:
    limits = limits_of(tenant_layer(tenant.tenant, tenant.policy))
    return replace(base, limits=limits).permits_model(model)
