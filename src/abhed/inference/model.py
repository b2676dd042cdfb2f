"""The one call site: render a conversation for a server, and stream its reply."""

import asyncio
from collections.abc import Sequence
from typing import Literal, Protocol

import msgspec

from abhed.core.events import Json, ToolSpec
from abhed.core.messages import (
    AssistantMessage,
    Completion,
    Failure,
    Message,
    Options,
    ToolMessage,
    UserMessage,
)
from abhed.core.settings.models import Provider
from abhed.inference.http import Http, HttpError
from abhed.inference.profile import Profile
from abhed.inference.reader import ReplyReader


class Watcher(Protocol):
    def delta(self, kind: Literal["text", "reasoning", "arguments"], text: str) -> None: ...

    async def note(self, kind: str, text: str) -> None:
        """Put a retry, a failover or a wait on record."""


class Model:
    """A request's body is `head`, `options` and `"messages": [*opening, *render(...)]`, merged.

    All four are pure, so that the caller can log them before it asks.
    """

    def __init__(self, name: str, http: Http, provider: Provider, profile: Profile) -> None:
        self.name, self.profile = name, profile
        self._http, self._provider = http, provider

    def head(self, system: str, tools: Sequence[ToolSpec]) -> bytes:
        head: Json = {"model": self.name.partition(":")[2], "stream": True}
        head["stream_options"] = {"include_usage": True}
        if tools:
            head["tools"] = [{"type": "function", "function": tool} for tool in tools]
        return msgspec.json.encode(head | self._provider.extra_body)

    def opening(self, system: str, tools: Sequence[ToolSpec]) -> list[bytes]:
        return [msgspec.json.encode({"role": "system", "content": system})]

    def render(self, messages: Sequence[Message]) -> list[bytes]:
        """The results of one turn's calls always come together. Their text is already framed."""
        return [msgspec.json.encode(_rendered(message)) for message in messages]

    def options(self, options: Options) -> bytes:
        fields = {"max_tokens": options.max_tokens, "stop": options.stop or None}
        given = fields | {"temperature": options.temperature}
        return msgspec.json.encode(
            {key: value for key, value in given.items() if value is not None}
        )

    async def complete(
        self, body: bytes, tools: Sequence[ToolSpec], watcher: Watcher, *, affinity: str = ""
    ) -> Completion | Failure:
        """Requests with the same `affinity` share a prefix, and so should share a replica."""
        for attempt in range(self._provider.retries):
            outcome = await self._attempt(body, tools, watcher)
            if not (isinstance(outcome, Failure) and outcome.kind == "transient"):
                return outcome
            await watcher.note("retry", outcome.message)
            await asyncio.sleep(0.25 * 2**attempt)
        return await self._attempt(body, tools, watcher)

    async def _attempt(
        self, body: bytes, tools: Sequence[ToolSpec], watcher: Watcher
    ) -> Completion | Failure:
        reader = ReplyReader(tools, watcher.delta)
        try:
            async with self._http.request("POST", "/chat/completions", body) as response:
                if response.status != 200:
                    said = (await response.whole()).decode(errors="replace")
                    message = f"HTTP {response.status}: {said}"
                    if "context length" in said:
                        return Failure("overflow", message)
                    return Failure("transient" if response.status >= 500 else "permanent", message)
                pending = b""
                while (chunk := await response.chunk()) is not None:
                    *lines, pending = (pending + chunk).split(b"\n")
                    for line in lines:
                        if line.startswith(b"data: {"):
                            _feed(reader, msgspec.json.decode(line[6:]))
        except HttpError as error:
            return Failure("transient", str(error))
        return reader.result()

    async def close(self) -> None:
        await self._http.close()


def _feed(reader: ReplyReader, chunk: Json) -> None:
    if usage := chunk.get("usage"):
        reader.count(usage["prompt_tokens"], None, usage["completion_tokens"])
    for choice in chunk.get("choices", ()):
        delta = choice["delta"]
        reader.reasoning(delta.get("reasoning_content") or "")
        reader.text(delta.get("content") or "")
        for call in delta.get("tool_calls") or ():
            function = call.get("function") or {}
            reader.call(
                call.get("index"), call.get("id"), function.get("name"), function.get("arguments")
            )
        if choice.get("finish_reason"):
            reader.finish(cut=choice["finish_reason"] == "length")


def _rendered(message: Message) -> Json:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolMessage():
            return {"role": "tool", "tool_call_id": message.call, "content": message.text}
        case AssistantMessage():
            calls = [
                {
                    "id": call.call,
                    "type": "function",
                    "function": {
                        "name": call.tool,
                        "arguments": msgspec.json.encode(call.arguments).decode(),
                    },
                }
                for call in message.calls
            ]
            return {"role": "assistant", "content": message.text} | (
                {"tool_calls": calls} if calls else {}
            )
