"""The organisation's models. All sessions and the gateway share their connections and queues."""

import copy

from msgspec.structs import replace

from abhed.core.errors import SettingsError
from abhed.core.secrets import Secrets
from abhed.core.settings.schema import Config
from abhed.data.registry import Registry
from abhed.inference.model import Served
from abhed.inference.profile import Probed
from abhed.inference.providers import named_models
from abhed.inference.router import Router

_SALTED = ("vllm", "sglang", "trtllm")
"""The kinds of server that keep apart the cached prefixes of different `cache_salt`s."""


class Pool(Router):
    def __init__(
        self, base: Config, secrets: Secrets, registry: Registry, *, unprobed: bool
    ) -> None:
        super().__init__(base, secrets, registry)
        self.unprobed = unprobed and base.limits.unprobed_models

    async def names(self) -> list[str]:
        """Only what the operator has named or probed: a caller's `local:PATH` must load nothing."""
        retrieval = self._config.settings.retrieval
        vectors = (it for it in (retrieval.embedding, retrieval.rerank) if it and ":" in it)
        probed = (record.name for record in await self.registry.all("models"))
        names = dict.fromkeys([*named_models(self._config), *probed, *vectors])
        return [name for name in names if self._config.permits_model(name)]

    async def salted(self, name: str, salt: str) -> Served:
        if name not in self._served and name not in await self.names():
            raise SettingsError(f"This server has no model {name}. GET /v1/models lists them.")
        served = self._served.get(name) or await self.served(name)
        if served.card.server.kind not in _SALTED:
            return served
        return replace(served, extra_body=served.extra_body | {"cache_salt": salt})


class TenantRouter(Router):
    """A session's own choices, on the pool's connections."""

    def __init__(self, pool: Pool, config: Config, salt: str) -> None:
        limits = replace(config.limits, unprobed_models=pool.unprobed)
        super().__init__(replace(config, limits=limits), copy.copy(pool.secrets), pool.registry)
        self._pool, self._salt = pool, salt
        for value in config.flags.get("sandbox", {}).get("env", {}).values():
            self.secrets.add(value)

    async def _serve(self, name: str, probed: Probed | None, *, admitted: bool) -> Served:
        self._config.require_model(name, probed=admitted)
        return await self._pool.salted(name, self._salt)
