"""Settings for servers and models."""

from typing import Annotated, Literal

from msgspec import Meta

from abhed.core.events import Json
from abhed.core.settings.section import Count, Positive, Section

ServerKind = Literal["openai", "vllm", "sglang", "trtllm", "llamacpp", "ollama", "anthropic"]
ToolMode = Literal["native", "text", "guided"]


class Provider(Section, frozen=True):
    kind: ServerKind | None = None
    """The kind of server, where the provider's name is not itself one. Else `openai`."""
    base_url: str | None = None
    """The server's address."""
    replicas: tuple[str, ...] = ()
    """More addresses that serve the same models."""
    api_key_env: str | None = None
    """The variable that holds the key."""
    api_key_command: str | None = None
    """A command that prints the key. It runs again if the key expires."""
    ca_file: str | None = None
    """PEM certificates to trust beside the system's."""
    connect_timeout: Positive = 10
    """Seconds to connect."""
    first_token_timeout: Positive = 1800
    """Seconds for the server to queue and read a prompt."""
    idle_timeout: Positive = 300
    """Seconds between tokens."""
    retries: Annotated[int, Meta(ge=0)] = 4
    """Further tries after a passing fault."""
    concurrency: Count | None = None
    """Requests at once to each address. Else the server's slots where it tells them, or 20."""
    extra_body: Json = {}
    """Fields to add to every request, such as sampling values."""


class ModelSettings(Section, frozen=True):
    """What the user says of one model. It overrides the probe."""

    context_window: Count | None = None
    """In tokens. For Ollama, the window to load the model with."""
    working_limit: Count | None = None
    """Compact at this many tokens, though the window is larger."""
    effort: str | None = None
    """How long it reasons, unless a flag, task class or role says."""
    family: str | None = None
    """Its family, where its name does not show it."""
    tool_calls: ToolMode | None = None
    """How calls are made."""
    dialect: str | None = None
    """Its markup for calls."""
    strategy: str | None = None
    """The strategy to use when none is named."""
    images: bool | None = None
    """Whether it takes images."""
    replay_reasoning: bool | None = None
    """Whether its past reasoning is sent back to it."""
    think_open: bool | None = None
    """Its template opens the reasoning, and the server leaves that in the text."""
    fallback: tuple[str, ...] = ()
    """Models to turn to, in order, when this one's server cannot be reached."""
    extra_body: Json = {}
    """Fields to add to its requests, over the provider's."""


class Choice(Section, frozen=True):
    """The model, effort and strategy for a role or a task class."""

    model: str | None = None
    """As `PROVIDER:MODEL`."""
    effort: str | None = None
    """How long it reasons."""
    strategy: str | None = None
    """How the work is organised."""
