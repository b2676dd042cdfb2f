"""Settings for servers and models."""

from typing import Annotated, Literal

from msgspec import Meta

from abhed.core.events import Json
from abhed.core.settings.section import Count, Positive, Section

ServerKind = Literal["openai", "vllm", "sglang", "trtllm", "llamacpp", "ollama", "anthropic"]
ToolMode = Literal["native", "text", "guided"]


class Provider(Section, frozen=True):
    kind: ServerKind | None = None
    """Needed only where the provider's name is not itself a kind."""
    base_url: str | None = None
    replicas: tuple[str, ...] = ()
    """More addresses that serve the same models."""
    api_key_env: str | None = None
    api_key_command: str | None = None
    ca_file: str | None = None
    connect_timeout: Positive = 10
    first_token_timeout: Positive = 1800
    idle_timeout: Positive = 300
    retries: Annotated[int, Meta(ge=0)] = 4
    concurrency: Count | None = None
    """Requests at once to each address."""
    extra_body: Json = {}


class ModelSettings(Section, frozen=True):
    """What the user says of one model. It overrides the probe."""

    context_window: Count | None = None
    working_limit: Count | None = None
    effort: str | None = None
    family: str | None = None
    tool_calls: ToolMode | None = None
    dialect: str | None = None
    strategy: str | None = None
    images: bool | None = None
    replay_reasoning: bool | None = None
    think_open: bool | None = None
    fallback: tuple[str, ...] = ()
    """Models to turn to, in order, when this one's server cannot be reached."""
    extra_body: Json = {}


class Choice(Section, frozen=True):
    """The model, effort and strategy for a role or a task class."""

    model: str | None = None
    effort: str | None = None
    strategy: str | None = None
