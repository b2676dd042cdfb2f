"""Ollama's own API. Unlike its `/v1`, it lets a client set the window and forbid truncation."""

from collections.abc import Sequence

from abhed.core.events import Json, ToolSpec
from abhed.core.messages import AssistantMessage, Failure, Message, Options, ToolMessage
from abhed.inference.families import nearest
from abhed.inference.servers.api import Api, Decoder, base64, encoded, functions, given


class OllamaDecoder(Decoder):
    _calls = 0

    def feed(self, event: Json) -> Failure | None:
        message = event.get("message") or {}
        self._say(message.get("thinking"), message.get("content"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            arguments = function.get("arguments") or {}
            if not isinstance(arguments, str):
                arguments = encoded(arguments)
            self.reader.call(self._calls, call.get("id"), function.get("name"), arguments)
            self._calls += 1
            self.pieces += 1
        if not event.get("done"):
            return None
        if prompt := event.get("prompt_eval_count"):
            self.reader.count(int(prompt), None, int(event.get("eval_count") or 0))
        return self._finish(event.get("done_reason") or "stop")


class Ollama(Api):
    path = "/api/chat"
    decoder = OllamaDecoder

    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        head = {"model": self.model, "stream": True, "truncate": False, "shift": False}
        return head | given(tools=functions(tools), think=self._think())

    def _think(self) -> bool | str | None:
        effort, family = self.profile.effort, self.family
        if effort is None or self.profile.reasons is False:
            return None
        if family.levels and not (effort == "none" and family.switch):
            return nearest(effort, ("low", "medium", "high"))
        return effort != "none"

    def render(self, messages: Sequence[Message]) -> list[Json]:
        return [_rendered(message) for message in messages]

    def options(self, options: Options) -> Json:
        return given(
            options=given(
                num_ctx=self.profile.window,
                num_predict=options.max_tokens,
                stop=[*options.stop],
                temperature=options.temperature,
            )
        )

    def constraint(self, schema: Json) -> Json:
        return {"format": schema}


def _rendered(message: Message) -> Json:
    if isinstance(message, AssistantMessage):
        calls = [
            {"id": call.call, "function": {"name": call.tool, "arguments": call.arguments}}
            for call in message.calls
        ]
        more = given(thinking=message.reasoning or None, tool_calls=calls)
        return {"role": "assistant", "content": message.text} | more
    more = given(images=[*map(base64, message.images)])
    if isinstance(message, ToolMessage):
        more |= {"tool_name": message.tool, "tool_call_id": message.call}
        return {"role": "tool", "content": message.text} | more
    return {"role": "user", "content": message.text} | more
