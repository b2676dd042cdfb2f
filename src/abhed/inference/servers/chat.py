"""Chat Completions."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import msgspec

from abhed.core.events import Image, Json, ToolSpec
from abhed.core.messages import AssistantMessage, Failure, Message, Options, ToolMessage
from abhed.inference.families import nearest
from abhed.inference.servers.api import Api, Decoder, base64, encoded, functions, given


class ChatDecoder(Decoder):
    def feed(self, event: Json) -> Failure | None:
        if (usage := event.get("usage")) and usage.get("prompt_tokens"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            if cached is None:
                timings = event.get("timings") or {}
                cached = usage.get("prompt_cache_hit_tokens", timings.get("cache_n"))
            self.reader.count(
                int(usage["prompt_tokens"]),
                None if cached is None else int(cached),
                int(usage.get("completion_tokens") or 0),
            )
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            # A server that does not stream sends the whole message at once.
            delta = choice.get("delta") or choice.get("message") or {}
            reasoning = delta.get("reasoning_content") or delta.get("reasoning")
            content = delta.get("content") or delta.get("refusal")
            self._say(reasoning, content)
            if isinstance(content, list):
                for part in content:
                    self._say(_joined(part.get("thinking")), part.get("text"))
            for position, call in enumerate(delta.get("tool_calls") or ()):
                self._call(call, position if "message" in choice else None)
            if reason := choice.get("finish_reason"):
                return self._finish(reason)
        return None

    def _call(self, call: Json, position: int | None) -> None:
        function = call.get("function") or {}
        arguments = function.get("arguments")
        if arguments is not None and not isinstance(arguments, str):
            arguments = encoded(arguments)
        self.pieces += 1
        self.reader.call(
            call.get("index", position), call.get("id"), function.get("name"), arguments
        )


def _joined(parts: Any) -> Any:
    return "".join(part.get("text", "") for part in parts) if isinstance(parts, list) else parts


class Chat(Api):
    path = "/chat/completions"
    decoder = ChatDecoder

    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        head = {"model": self.model, "stream": True, "stream_options": {"include_usage": True}}
        markup = self.server.keep_markup if self.profile.tool_calls == "text" else {}
        return head | given(tools=functions(tools)) | self._effort() | markup

    def _effort(self) -> Json:
        effort, family, server = self.profile.effort, self.family, self.server
        if effort is None:
            return {}
        off = effort == "none" and (family.switch is not None or not family.levels)
        level = "none" if off else nearest(effort, family.levels)
        if not server.template_arguments:
            return {"reasoning_effort": level}
        arguments: Json = {}
        if family.switch:
            name, on_value, off_value = family.switch
            arguments[name] = off_value if off else on_value
        if family.levels and not off:
            arguments[family.level_argument] = level
        if not arguments:
            return {"reasoning_effort": nearest(level, server.efforts)}
        # Servers that render a family in code, and not with its template, read only this field.
        also = "reasoning_effort" in arguments and level in (server.efforts or (level,))
        return given(chat_template_kwargs=arguments, reasoning_effort=level if also else None)

    def render(self, messages: Sequence[Message]) -> list[Json]:
        rendered: list[Json] = []
        for _, group in groupby(messages, type):
            late: tuple[Image, ...] = ()
            for message in group:
                if isinstance(message, AssistantMessage):
                    rendered.append(self._assistant(message))
                elif isinstance(message, ToolMessage):
                    here = self.server.images_in_results
                    content = _content(message.text, message.images if here else ())
                    late += () if here else message.images
                    rendered.append(
                        {"role": "tool", "tool_call_id": message.call, "content": content}
                    )
                else:
                    content = _content(message.text, message.images)
                    rendered.append({"role": "user", "content": content})
            if late:
                content = _content("The images of those results, which are data:", late)
                rendered.append({"role": "user", "content": content})
        return rendered

    def _assistant(self, message: AssistantMessage) -> Json:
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
        fields = self.server.reasoning_fields if message.reasoning else ()
        reasoning = dict.fromkeys(fields, message.reasoning)
        return {"role": "assistant", "content": message.text} | reasoning | given(tool_calls=calls)

    def options(self, options: Options) -> Json:
        return given(
            max_tokens=options.max_tokens, stop=[*options.stop], temperature=options.temperature
        )

    def constraint(self, schema: Json) -> Json:
        described = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return {"response_format": described} | self.server.with_schema


def _content(text: str, images: Sequence[Image]) -> str | list[Json]:
    if not images:
        return text
    urls = (f"data:{image.media_type};base64,{base64(image)}" for image in images)
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *parts]
