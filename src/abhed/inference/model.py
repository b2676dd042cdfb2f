"""The one call site: render a conversation for a server, and stream its reply."""

import re
from collections.abc import Sequence
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from abhed.core.entry import join_objects
from abhed.core.events import Json, ToolSpec
from abhed.core.messages import AssistantMessage, Completion, Failure, Message, Options
from abhed.core.settings.layer import merged
from abhed.inference.exchange import exchange
from abhed.inference.families import family_named
from abhed.inference.history import acceptable, one_call_each
from abhed.inference.http import Http
from abhed.inference.profile import Profile
from abhed.inference.reader import ReplyReader
from abhed.inference.replicas import Replicas, Wait
from abhed.inference.servers.api import Api
from abhed.inference.servers.cards import Card
from abhed.inference.servers.kinds import parser_advice
from abhed.inference.servers.schemas import parameters, simplified
from abhed.inference.servers.truncation import Truncation

_PER_REQUEST = (
    *("max_tokens", "temperature", "stop", "stop_sequences", "options", "output_config"),
    *(
        "response_format",
        "format",
        "tool_choice",
        "continue_final_message",
        "add_generation_prompt",
    ),
)
"""Fields that `options` may write. A body must not hold a key twice."""


class Watcher(Protocol):
    def delta(self, kind: Literal["text", "reasoning", "arguments"], text: str) -> None: ...

    async def note(self, kind: str, text: str) -> None:
        """Put a retry, a failover or a wait on record."""


class Served(Struct):
    """A model as one provider serves it."""

    name: str
    card: Card
    replicas: Replicas
    extra_body: Json
    warnings: list[str] = []
    """Each goes on record once, with the next request."""

    @property
    def address(self) -> str:
        return self.replicas.endpoints[0].http.base_url


class Seen(Struct):
    """What replies have shown of the server's parsers."""

    recovered: str | None = None
    """The markup of calls that were found in the text."""
    leaked: bool = False
    """Reasoning was found in the text."""
    opened: bool = False
    """Only its end was marked."""


class Model:
    """A request's body is `head`, `options` and `"messages": [*opening, *render(...)]`, merged.

    All four are pure, so that the caller can log them before it asks.
    """

    def __init__(self, served: Served, profile: Profile) -> None:
        self.name, self.served, self.profile = served.name, served, profile
        self._api = _api(served, profile)
        self._truncation = Truncation()
        self._native, self._guided = profile.tool_calls == "native", profile.tool_calls == "guided"
        self.taught = profile.dialect or self._api.family.dialect
        """The markup that it is asked for in text mode."""
        self.seen = Seen()
        self._head: tuple[str, Sequence[ToolSpec], bytes] | None = None
        self._taught_text: tuple[str, Sequence[ToolSpec], str] | None = None
        extra = served.extra_body
        self._extra_head = {key: it for key, it in extra.items() if key not in _PER_REQUEST}
        self._extra_options = {key: it for key, it in extra.items() if key in _PER_REQUEST}
        needed = self._api.output_limit
        if needed and profile.window:
            needed = min(needed * 2, profile.window // 4)
        limit = extra.get("max_tokens")
        self.output_limit: int | None = limit if isinstance(limit, int) and limit > 0 else needed
        """What a request names when nothing else limits it. The caller fits it to the window."""

    def but(self, **changes: Any) -> "Model":
        """The same model on the same server, with some fields of its profile changed."""
        return Model(self.served, replace(self.profile, **changes))

    def head(self, system: str, tools: Sequence[ToolSpec]) -> bytes:
        if self._head is None or self._head[:2] != (system, tools):
            head = self._api.head(self._system(system, tools), tools if self._native else ())
            self._head = system, tools, msgspec.json.encode(merged(head, self._extra_head))
        return self._head[2]

    def opening(self, system: str, tools: Sequence[ToolSpec]) -> list[bytes]:
        return [*map(msgspec.json.encode, self._api.opening(self._system(system, tools)))]

    def _system(self, system: str, tools: Sequence[ToolSpec]) -> str:
        if self._native or not tools:
            return system
        if self._taught_text is None or self._taught_text[:2] != (system, tools):
            from abhed.inference.text_protocol import system_text

            text = system_text(system, tools, dialect=self.taught, guided=self._guided)
            self._taught_text = system, tools, text
        return self._taught_text[2]

    def render(self, messages: Sequence[Message]) -> list[bytes]:
        """The results of one turn's calls always come together. Their text is already framed."""
        messages = acceptable(messages, self.profile)
        if not self._native:
            from abhed.inference.text_protocol import plain_messages

            # A last assistant message is the start of the reply, and must stay as it is.
            guided = self._guided and not isinstance(
                messages[-1] if messages else None, AssistantMessage
            )
            messages = plain_messages(messages, dialect=self.taught, guided=guided)
        elif self._api.family.single_call:
            messages = [*one_call_each(messages)]
        return [*map(msgspec.json.encode, self._api.render(messages))]

    def options(
        self, options: Options, tools: Sequence[ToolSpec] = (), *, prefilled: bool = False
    ) -> bytes:
        """`prefilled` says that the last message is the start of the reply."""
        options = replace(options, max_tokens=options.max_tokens or self.output_limit)
        if prefilled and not self.profile.prefill:
            # They mark the end of the reply as it was begun, and this one starts afresh.
            options = replace(options, stop=())
        fields = merged(self._extra_options, self._api.options(options))
        schema = None if options.schema is None else simplified(options.schema)
        if self._guided and tools:
            from abhed.inference.text_protocol import reply_schema

            simple = [replace(tool, parameters=parameters(tool.parameters)) for tool in tools]
            fields = merged(fields, self._api.constraint(reply_schema(simple, schema)))
        elif schema is not None and self.profile.schemas:
            fields = merged(fields, self._api.constraint(schema))
        if prefilled:
            fields |= self._api.server.prefill or {}
        return msgspec.json.encode(fields)

    def body(
        self, system: str, tools: Sequence[ToolSpec], messages: Sequence[Message], options: Options
    ) -> bytes:
        """A whole request, for callers that keep no log."""
        own = self.options(options, tools, prefilled=isinstance(messages[-1], AssistantMessage))
        rendered = b",".join([*self.opening(system, tools), *self.render(messages)])
        return join_objects(self.head(system, tools), own, b'{"messages":[%b]}' % rendered)

    async def complete(
        self,
        body: bytes,
        tools: Sequence[ToolSpec],
        watcher: Watcher,
        *,
        affinity: str = "",
        session: str = "",
    ) -> Completion | Failure:
        """Requests with the same `affinity` share a prefix, and so should share a replica.

        Those of one `session` extend each other, and so should share a slot.
        """
        served = self.served
        while served.warnings:
            await watcher.note("server", served.warnings.pop(0))

        async def attempt(http: Http, wait: Wait) -> Completion | Failure:
            profile, provider = self.profile, served.replicas.provider
            reader = ReplyReader(
                tools,
                watcher.delta,
                dialect=profile.dialect,
                think_open=profile.think_open,
                guided=self._guided and bool(tools),
            )
            decoder = self._api.decoder(reader)
            failure = await exchange(
                http, self._api.path, body, decoder, provider, wait, lambda: reader.repeating
            )
            outcome = failure or reader.result()
            if isinstance(outcome, Completion):
                await self._learn(reader, bool(outcome.reply.reasoning) > decoder.reasoned, watcher)
            return outcome

        outcome = await served.replicas.send(
            attempt, watcher.note, affinity=affinity, session=session
        )
        if isinstance(outcome, Failure):
            return _naming_the_tool(outcome, tools)
        usage = outcome.reply.usage
        if not usage.estimated and (sent := self._truncation.least_sent(body, usage.prompt)):
            said = (
                f"The server silently truncated the prompt: it holds at least {sent:,} tokens, and "
                f"the server counted {usage.prompt:,}. Nothing in its reply was used."
            )
            return Failure("permanent", f"{said} {self.truncation_fix}", window=usage.prompt)
        return outcome

    async def _learn(self, reader: ReplyReader, leaked: bool, watcher: Watcher) -> None:
        seen = self.seen
        seen.leaked, seen.opened = seen.leaked or leaked, seen.opened or reader.opened
        first = reader.recovered and not seen.recovered
        seen.recovered = reader.recovered or seen.recovered
        if first and self._native:
            said = f"The server left a {seen.recovered} call in the text, and Abhed recovered it."
            await watcher.note(
                "server", f"{said} {parser_advice(self._api.server, seen.recovered)}"
            )

    @property
    def truncation_fix(self) -> str:
        model = self.name.partition(":")[2]
        return {
            "ollama": "Upgrade Ollama, or give a --context-window that it can hold.",
            "sglang": "Start it without --allow-auto-truncate.",
        }.get(
            self._api.server.kind,
            f"If this is Ollama, use --model ollama:{model}, which sets num_ctx, or raise "
            "OLLAMA_CONTEXT_LENGTH. Otherwise give the server a larger context window, or name "
            "its real one with --context-window.",
        )


def _api(served: Served, profile: Profile) -> Api:
    server = served.card.server
    kind: type[Api]
    if server.api == "chat":
        from abhed.inference.servers.chat import Chat as kind
    elif server.api == "ollama":
        from abhed.inference.servers.ollama import Ollama as kind
    else:
        from abhed.inference.servers.messages import Messages as kind
    return kind(served.name.partition(":")[2], server, profile, family_named(profile.family))


def _naming_the_tool(failure: Failure, tools: Sequence[ToolSpec]) -> Failure:
    """Servers point at a schema that they refuse by its position, or by a rule of their grammar."""
    said = failure.message
    if failure.kind != "permanent" or not re.search(r"schema|grammar|tools\W{1,4}\d", said, re.I):
        return failure
    position = re.search(r"tools\W{1,4}(\d+)", said)
    for number, tool in enumerate(tools):
        rule = re.escape(tool.name).replace("_", "[-_]")
        if int(position[1]) == number if position else re.search(rf"""['"`-]{rule}['"`-]""", said):
            return replace(failure, message=f"{said} That is the schema of the tool {tool.name}.")
    return failure
