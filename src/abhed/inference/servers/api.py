"""What the three wire formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from abhed.core.events import Image, Json, ToolSpec
from abhed.core.messages import Failure, Message, Options
from abhed.core.text import whole
from abhed.inference.families import Family
from abhed.inference.profile import Profile
from abhed.inference.servers.kinds import Server
from abhed.inference.servers.schemas import parameters


class Reader(Protocol):
    repeating: bool

    def text(self, piece: str) -> None: ...
    def reasoning(self, piece: str) -> None: ...
    def call(
        self, index: int | None, id: str | None, name: str | None, arguments: str | None
    ) -> None: ...
    def count(self, prompt: int, cached: int | None, output: int) -> None: ...
    def finish(self, *, cut: bool) -> None: ...


class Decoder(ABC):
    """Passes one reply's events to a reader."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.pieces = 0
        """Counts what the model has produced. Pings and empty events show no progress."""
        self.finished = False
        self.reasoned = False
        """Reasoning has come in a field of its own."""
        self.ended = False
        """The server has said that nothing more will come."""

    @abstractmethod
    def feed(self, event: Json) -> Failure | None: ...

    def _say(self, reasoning: Any, text: Any) -> None:
        if reasoning and isinstance(reasoning, str):
            self.pieces += 1
            self.reasoned = True
            self.reader.reasoning(reasoning)
        if text and isinstance(text, str):
            self.pieces += 1
            self.reader.text(text)

    def _finish(self, reason: str) -> Failure | None:
        if reason in ("abort", "error", "unload", "load"):
            return Failure("transient", f"The server gave up on the reply ({reason}).")
        if reason in ("content_filter", "refusal"):
            return Failure("permanent", f"The server's filter stopped the reply ({reason}).")
        self.finished = True
        self.reader.finish(cut=reason in _CUT)
        self.reader.repeating = self.reader.repeating or reason == "repetition"
        return None


_CUT = ("length", "max_tokens", "model_length", "model_context_window_exceeded")


class Api(ABC):
    """Renders requests for one model on one kind of server. Every method is pure."""

    path: str
    decoder: type[Decoder]
    output_limit: int | None = None
    """For a format in which every request must name one."""

    def __init__(self, model: str, server: Server, profile: Profile, family: Family) -> None:
        self.model, self.server, self.profile, self.family = model, server, profile, family

    @abstractmethod
    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json: ...

    def opening(self, system: str) -> list[Json]:
        return [{"role": "system", "content": system}] if system else []

    @abstractmethod
    def render(self, messages: Sequence[Message]) -> list[Json]: ...

    @abstractmethod
    def options(self, options: Options) -> Json:
        """The fields for the limits. The schema has its own."""

    @abstractmethod
    def constraint(self, schema: Json) -> Json: ...


def functions(tools: Sequence[ToolSpec]) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": parameters(tool.parameters),
            },
        }
        for tool in tools
    ]


def given(**fields: Any) -> Json:
    """The fields that have a value. What the user did not set is left to the server."""
    return {key: value for key, value in fields.items() if value not in (None, (), [], {})}


def encoded(value: Any) -> str:
    """Part of a reply as JSON again. It may hold half a character, which msgspec refuses."""
    import json

    return whole(json.dumps(value, ensure_ascii=False))


def base64(image: Image) -> str:
    from binascii import b2a_base64

    return b2a_base64(image.data, newline=False).decode()
