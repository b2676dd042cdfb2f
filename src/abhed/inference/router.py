"""Finds the model for a role."""

import os

from abhed.core.errors import SettingsError
from abhed.core.events import Role
from abhed.core.secrets import Secrets
from abhed.core.settings.models import Provider
from abhed.core.settings.schema import Config
from abhed.inference.http import Http
from abhed.inference.model import Model
from abhed.inference.profile import Profile

NO_MODEL = """\
No model is set. Name a server or a local model, here or in config.toml:
  abhed run --model openai:MODEL --base-url http://HOST:8000/v1 "your task"
  abhed run --model local:PATH.gguf "your task"    (or local:OWNER/REPO, from Hugging Face)"""


class Router:
    def __init__(self, config: Config, secrets: Secrets) -> None:
        self._config, self._secrets = config, secrets
        self._models: dict[str, Model] = {}

    async def model(
        self, role: Role = "main", *, name: str | None = None, effort: str | None = None
    ) -> Model:
        """A model that is ready to ask. `name` and `effort` override the settings."""
        settings = self._config.settings
        name = name or settings.model
        if name is None:
            raise SettingsError(NO_MODEL)
        if name not in self._models:
            provider = settings.providers.get(name.partition(":")[0], Provider())
            key = os.environ.get(provider.api_key_env or "OPENAI_API_KEY", "")
            self._secrets.add(key)
            http = Http(
                settings.base_url or provider.base_url or "",
                {"authorization": f"Bearer {key}"} if key else {},
                provider.ca_file,
                provider.connect_timeout,
            )
            self._models[name] = Model(name, http, provider, Profile(settings.context_window))
        return self._models[name]

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()
