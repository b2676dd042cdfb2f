"""A conversation in no server's format, and what asking a model gives back."""

from typing import Literal

from msgspec import Struct

from abhed.core.events import Action, Image, Json, Reply


class UserMessage(Struct, frozen=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Struct, frozen=True, tag="assistant"):
    text: str
    reasoning: str = ""
    calls: tuple[Action, ...] = ()


class ToolMessage(Struct, frozen=True, tag="tool"):
    call: str
    tool: str
    text: str
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage


class Options(Struct, frozen=True):
    """What holds for one request alone."""

    max_tokens: int | None = None
    schema: Json | None = None
    """Constrain the reply to this JSON Schema, where the server can."""
    stop: tuple[str, ...] = ()
    temperature: float | None = None


class Completion(Struct, frozen=True):
    reply: Reply
    actions: tuple[Action, ...] = ()


class Failure(Struct, frozen=True):
    kind: Literal["transient", "permanent", "overflow"]
    message: str
    window: int | None = None
    """The limit that an overflow error named."""
    retry_after: float | None = None
