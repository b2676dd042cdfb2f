"""Which sandbox a server's sessions get."""

import logging
from contextlib import AsyncExitStack

from msgspec.structs import replace

from abhed.core.errors import AbhedError, SettingsError
from abhed.core.settings.load import reloaded
from abhed.core.settings.sandbox import Tier
from abhed.core.settings.schema import Config
from abhed.execution.microvm.pool import warm_pool

SHARED_KERNEL = (
    "Tenants in process sandboxes share a kernel. Set up the microvm tier, "
    'or accept that by setting sandbox = "process" in server.toml.'
)


def in_tier(base: Config, named: Tier | None) -> Config:
    config = reloaded(replace(base, flags={"sandbox": {"tier": named}})) if named else base
    if (tier := config.settings.sandbox.tier) in ("landlock", "none"):
        raise SettingsError(f"A server cannot use the {tier} sandbox. Use process or microvm.")
    return config


async def with_best_tier(base: Config, stack: AsyncExitStack) -> Config:
    """With no tier named: microvm where KVM boots. Otherwise it stays unnamed, and is process."""
    sandbox = base.settings.sandbox
    if sandbox.tier == "microvm":
        await stack.enter_async_context(warm_pool(base))
    elif sandbox.tier is None and sandbox.vm.accelerator == "kvm":
        try:
            await stack.enter_async_context(warm_pool(config := in_tier(base, "microvm")))
            return config
        except AbhedError as error:
            cause = str(error).partition("\n")[0]
            logging.getLogger(__name__).warning(
                "Using the process sandbox, not microVMs. %s", cause
            )
    return base
