"""Embeddings and reranking, with the same keys, queues and retries as chat."""

import asyncio
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from abhed.core.errors import AbhedError
from abhed.core.events import Json
from abhed.core.messages import Failure
from abhed.core.text import whole
from abhed.inference.exchange import refusal
from abhed.inference.http import Http
from abhed.inference.model import Served
from abhed.inference.replicas import Note, Wait

T = TypeVar("T")
BATCH = 32
"""Texts in one request: the most that every common server takes by default."""


class VectorError(AbhedError):
    """A server could not embed or rerank."""


class _Embedding(Struct):
    index: int
    embedding: list[float]


class _Embeddings(Struct):
    data: list[_Embedding] = []
    embeddings: list[list[float]] = []


class _Score(Struct):
    index: int
    relevance_score: float | None = None
    score: float | None = None


class _Scores(Struct):
    results: list[_Score]


async def _unheard(kind: str, text: str) -> None:
    pass


async def embed(served: Served, texts: Sequence[str], note: Note = _unheard) -> list[list[float]]:
    """One vector for each text, in their order."""
    own_api = served.card.server.api == "ollama"
    path = "/api/embed" if own_api else "/embeddings"
    fields: Json = {"truncate": False} if own_api else {"encoding_format": "float"}
    vectors: list[list[float]] = []
    for start in range(0, len(texts), BATCH):
        batch = [*map(whole, texts[start : start + BATCH])]
        page = await _post(served, path, fields | {"input": batch}, _Embeddings, note)
        found = dict(enumerate(page.embeddings)) | {it.index: it.embedding for it in page.data}
        vectors += _one_each(served, found, len(batch))
    return vectors


async def rerank(
    served: Served, query: str, documents: Sequence[str], note: Note = _unheard
) -> list[float]:
    """One score for each document, in their order. Higher is better, on the server's own scale."""
    if served.card.server.api != "chat":
        raise VectorError(f"{served.name} cannot rerank: its kind of server has no such route.")
    if not documents:
        return []
    fields = {"query": whole(query), "documents": [*map(whole, documents)]}
    page = await _post(served, "/rerank", fields, _Scores | list[_Score], note)
    found = {
        each.index: score
        for each in (page if isinstance(page, list) else page.results)
        if (score := each.score if each.relevance_score is None else each.relevance_score)
        is not None
    }
    return _one_each(served, found, len(documents))


def _one_each(served: Served, found: dict[int, T], count: int) -> list[T]:
    if sorted(found) != [*range(count)]:
        raise VectorError(f"{served.name} gave {len(found)} results for {count} texts.")
    return [found[index] for index in range(count)]


async def _post(served: Served, path: str, fields: Json, shape: Any, note: Note) -> Any:
    body = msgspec.json.encode({"model": served.name.partition(":")[2]} | fields)
    seconds = served.replicas.provider.first_token_timeout

    async def attempt(http: Http, wait: Wait) -> bytes | Failure:
        wait.reason = http.base_url
        try:
            async with asyncio.timeout(seconds), http.request("POST", path, body) as response:
                return await (response.whole() if response.status == 200 else refusal(response))
        except TimeoutError:
            return Failure("transient", f"{http.base_url} gave no answer within {seconds:g} s.")

    outcome = await served.replicas.send(attempt, note)
    if isinstance(outcome, Failure):
        raise VectorError(f"{served.name}: {outcome.message}")
    try:
        return msgspec.json.decode(outcome, type=shape)
    except msgspec.DecodeError as error:
        raise VectorError(f"{served.name} answered {path} in an unknown form: {error}.") from None
