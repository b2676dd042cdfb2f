"""Opens a session under `[central]`: with the tenant's policy, the gateway, and a reported log."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from abhed.central.client import TeamClient, Unreachable, token_for
from abhed.central.reporting import ReportedStore
from abhed.core.errors import SettingsError
from abhed.core.home import Home, write_private
from abhed.core.settings.central import (
    TOKEN_VARIABLE,
    Central,
    Signed,
    central_of,
    kept_policy,
    policy_path,
)
from abhed.core.settings.load import reloaded
from abhed.core.settings.schema import Config
from abhed.data.stores import Stores
from abhed.execution.launch import Launched

_PATIENCE = 10
_FRESH_SECONDS = 300
"""A running session asks for the policy again this often."""


class KeptPolicy:
    """The file that the settings read. A running session's gate takes up each change to it."""

    def __init__(self, home: Home, central: Central, client: TeamClient) -> None:
        self._home, self._central, self._client = home, central, client
        self._due = 0.0

    async def renew(self) -> None:
        """Raises unless there is now a policy to work under."""
        if time.time() < self._due:
            return
        central, lost = self._central, ""
        try:
            signed = await self._client.ask(
                "GET", "/v1/laptop/policy", into=Signed, seconds=_PATIENCE
            )
            if signed.opened(central.key) is None:
                raise SettingsError(
                    f"The policy from {central.url} is not signed by the key in managed.toml. "
                    "Tell your administrator."
                )
            write_private(policy_path(self._home), msgspec.json.encode(signed))
        except Unreachable as error:
            if central.required:
                raise SettingsError(f"{error} The managed settings require it.") from None
            lost = f"{error} "
        policy = kept_policy(self._home, central)
        if policy is None or policy.expires.timestamp() <= time.time():
            raise SettingsError(f"{lost}There is no policy from it that has not expired.")
        self._due = min(time.time() + _FRESH_SECONDS, policy.expires.timestamp())


@asynccontextmanager
async def joined(
    config: Config, stores: Stores, launched: Launched | None
) -> AsyncIterator[tuple[Config, Stores, Launched | None]]:
    """A head start that was made under another policy is given up."""
    central = central_of(config.layers[-1])
    assert central is not None
    token = os.environ[TOKEN_VARIABLE] = token_for(config.home, central.url)
    async with TeamClient(central.url, token, central.ca_file) as client:
        policy = KeptPolicy(config.home, central, client)
        await policy.renew()
        fresh = reloaded(config)
        if launched and fresh.settings != config.settings:
            launched.channel.close()
            await asyncio.to_thread(launched.finish)
            launched = None
        unsent = config.home.state / "central" / "unsent"
        events = ReportedStore(
            stores.events, client, unsent, policy.renew, required=central.required
        )
        await events.catch_up()
        yield fresh, stores._replace(events=events), launched
