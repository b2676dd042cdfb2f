"""Passes one chat request to a model's server and its reply back, counting the tokens."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec
from fastapi import Response
from msgspec import Struct
from starlette.types import Receive, Scope, Send

from abhed.access.server.refusal import Refusal
from abhed.core.events import Json, Usage
from abhed.core.messages import Failure
from abhed.core.secrets import Secrets
from abhed.core.text import estimate_tokens
from abhed.inference.http import Http, HttpError
from abhed.inference.model import Served
from abhed.inference.replicas import Wait
from abhed.inference.servers.failures import failure_of
from abhed.inference.servers.stream import DONE, BrokenStream, Events

_SERVERS_OWN = (
    "cache_salt",
    "extra_key",
    "priority",
    "chat_template",
    "kv_transfer_params",
    "id_slot",
)
"""Fields by which a caller could share another's cache, jump the queue or steer the server."""


class _Details(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int
    completion_tokens: int = 0
    prompt_tokens_details: _Details | None = None


class Relay(Response):
    """It works while it is being sent, so that it hears the caller hang up and frees the GPU."""

    def __init__(
        self,
        served: Served,
        request: Json,
        caller: str,
        secrets: Secrets,
        charge: Callable[[Usage], Awaitable[None]],
    ) -> None:
        if served.card.server.api == "messages":
            raise Refusal(409, f"{served.name} does not speak Chat Completions.")
        super().__init__()
        self._secrets, self._charge = secrets, charge
        # The requests of one conversation open alike, and should meet the same cache.
        opening = sha256(msgspec.json.encode(request["messages"][:2])).hexdigest()
        self._affinity, self._streamed = f"{caller} {opening}", bool(request.get("stream"))
        options = request.get("stream_options") or {}
        self._wants_usage = bool(options.get("include_usage"))
        fields = {key: it for key, it in request.items() if key not in _SERVERS_OWN}
        fields = served.extra_body | fields | {"model": served.name.partition(":")[2]}
        if self._streamed:
            fields["stream_options"] = options | {"include_usage": True}
        self._served, self._body = served, msgspec.json.encode(fields)
        self._usage: Usage | None = None
        self._output, self._status, self._begun = 0, 502, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        self._send = send
        asking = self._served.replicas.send(self._attempt, _unheard, affinity=self._affinity)
        work, watch = asyncio.create_task(asking), asyncio.create_task(hang_up())
        try:
            await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watch.cancel()
            work.cancel()
            await asyncio.wait([work])
            # A caller who hangs up before the counts come is still charged.
            if self._begun or work.cancelled():
                guess = Usage(estimate_tokens(len(self._body)), None, self._output, True)
                await self._charge(self._usage or guess)
        if not work.cancelled():
            await self._finish(work.result())

    async def _finish(self, failure: Failure | None) -> None:
        last = b""
        if failure or not self._begun:
            said = self._secrets.mask(failure.message) if failure else "The reply was empty."
            last = msgspec.json.encode({"error": {"message": said}})
            if self._begun:
                last = b"data: %b\n\n" % last
            else:
                # The server's own key is not the caller's to renew.
                theirs = 400 <= self._status < 500 and self._status not in (401, 403)
                await self._start(self._status if theirs else 502, b"application/json")
        await self._send({"type": "http.response.body", "body": last})

    async def _start(self, status: int, kind: bytes) -> None:
        headers = [(b"content-type", kind), (b"x-accel-buffering", b"no")]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _attempt(self, http: Http, wait: Wait) -> Failure | None:
        provider, now = self._served.replicas.provider, asyncio.get_running_loop().time
        path = (
            "/v1/chat/completions"
            if self._served.card.server.api == "ollama"
            else "/chat/completions"
        )
        try:
            async with (
                asyncio.timeout(provider.first_token_timeout) as limit,
                http.request("POST", path, self._body) as response,
            ):
                if response.status != 200:
                    self._status = response.status
                    body = await response.whole(64 << 10)
                    return failure_of(response.status, body, response.header("retry-after"))
                if not self._streamed:
                    whole = await response.whole()
                    self._output = estimate_tokens(len(whole))
                    self._read(msgspec.json.decode(whole))
                    await self._pass_on(whole)
                    return None
                events = Events()
                while (chunk := await response.chunk()) is not None:
                    limit.reschedule(now() + provider.idle_timeout)
                    await self._pass_on(b"".join(map(self._frame, events.feed(chunk))))
                await self._pass_on(b"".join(map(self._frame, events.end())))
                return None
        except (TimeoutError, HttpError, BrokenStream, msgspec.DecodeError) as error:
            # Once a part of the reply has gone out, asking again would repeat it.
            said = str(error) or "The model's server fell silent."
            return Failure("permanent" if self._begun else "transient", said)

    async def _pass_on(self, piece: bytes) -> None:
        if piece and not self._begun:
            self._begun = True
            await self._start(200, b"text/event-stream" if self._streamed else b"application/json")
        if piece:
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})

    def _frame(self, event: Any) -> bytes:
        if not isinstance(event, dict):
            return b"data: [DONE]\n\n" if event is DONE else b""
        self._output += 1
        self._read(event)
        if event.get("usage") and not event.get("choices") and not self._wants_usage:
            return b""
        return b"data: %b\n\n" % msgspec.json.encode(event)

    def _read(self, reply: Any) -> None:
        with suppress(msgspec.ValidationError, KeyError, TypeError):
            counts = msgspec.convert(reply["usage"], _Usage)
            cached = (counts.prompt_tokens_details or _Details()).cached_tokens
            self._usage = Usage(counts.prompt_tokens, cached, counts.completion_tokens)


async def _unheard(kind: str, text: str) -> None:
    pass
