"""One request and its streamed reply, under the time limits."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from abhed.core.messages import Failure
from abhed.core.settings.models import Provider
from abhed.inference.http import Http, HttpError, Response
from abhed.inference.replicas import Wait
from abhed.inference.servers.api import Decoder, encoded
from abhed.inference.servers.failures import failure_of
from abhed.inference.servers.stream import DONE, BrokenStream, Events

_FOR_THE_COUNTS, _FOR_THE_END = 3, 0.1
"""Seconds to read on after the last token. Only a stream read to its end keeps its connection."""


async def refusal(response: Response) -> Failure:
    body = await response.whole(64 << 10)
    return failure_of(response.status, body, response.header("retry-after"))


async def exchange(
    http: Http,
    path: str,
    body: bytes,
    decoder: Decoder,
    provider: Provider,
    wait: Wait,
    enough: Callable[[], bool],
) -> Failure | None:
    """Feeds `decoder` until the reply ends, or there is `enough` of it."""
    wait.reason = f"the first token from {http.base_url}"
    now, events, seen = asyncio.get_running_loop().time, Events(), 0
    try:
        async with (
            asyncio.timeout(provider.first_token_timeout) as limit,
            http.request("POST", path, body) as response,
        ):
            if response.status != 200:
                return await refusal(response)
            while not enough():
                chunk, finished = await response.chunk(), decoder.finished
                outcome = _fed(decoder, events.end() if chunk is None else events.feed(chunk))
                if isinstance(outcome, Failure):
                    return outcome
                if chunk is None:
                    break
                if outcome is DONE:
                    decoder.ended = True
                    limit.reschedule(now() + _FOR_THE_END)
                elif decoder.finished and not finished:
                    limit.reschedule(now() + _FOR_THE_COUNTS)
                elif decoder.pieces > seen:
                    limit.reschedule(now() + provider.idle_timeout)
                if decoder.pieces > seen:
                    seen = decoder.pieces
                    wait.end()
    except TimeoutError:
        if not (decoder.finished or decoder.ended):
            return _silence(http, provider, started=bool(seen))
    except HttpError:
        if not decoder.finished:
            raise
    except BrokenStream as error:
        return _broken(http, error, started=bool(decoder.pieces))
    return None


def _broken(http: Http, error: BrokenStream, *, started: bool) -> Failure:
    if started:
        return Failure("transient", f"The reply from {http.base_url} is damaged. {error}")
    return Failure("permanent", f"{http.base_url} did not answer as a model server. {error}")


def _fed(decoder: Decoder, events: Iterable[Any]) -> object:
    """A failure, DONE or None."""
    outcome = None
    for event in events:
        if event is DONE:
            outcome = DONE
        elif isinstance(event, dict):
            if event.get("error") or "error" in (event.get("object"), event.get("type")):
                return failure_of(200, encoded(event).encode())
            try:
                if failure := decoder.feed(event):
                    return failure
            except (AttributeError, KeyError, TypeError, ValueError):
                start = encoded(event)[:200]
                raise BrokenStream(f"This event has an unknown shape: {start}") from None
    return outcome


def _silence(http: Http, provider: Provider, *, started: bool) -> Failure:
    setting = "idle_timeout" if started else "first_token_timeout"
    what = "fell silent for" if started else "sent no token within"
    return Failure(
        "transient",
        f"{http.base_url}, reached {http.route}, {what} {getattr(provider, setting):g} s. "
        f"If it is only slow, raise the provider's {setting}.",
    )
