"""Settings for servers and models."""

from abhed.core.events import Json
from abhed.core.settings.section import Positive, Section


class Provider(Section, frozen=True):
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: str | None = None
    ca_file: str | None = None
    connect_timeout: Positive = 10
    first_token_timeout: Positive = 1800
    idle_timeout: Positive = 300
    retries: int = 4
    extra_body: Json = {}


class ModelSettings(Section, frozen=True):
    """What the user says of one model. It overrides the probe."""

    context_window: int | None = None
    effort: str | None = None


class Choice(Section, frozen=True):
    """The model, effort and strategy for a role or a task class."""

    model: str | None = None
    effort: str | None = None
    strategy: str | None = None
