"""OpenAI-compatible routes: sign-in, quotas, the probe's gate and the router, before the GPUs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from abhed.access.server.clerk import amounts_of
from abhed.access.server.identity import Caller
from abhed.access.server.operations import ANYONE, DEVELOPER, Body, Call, Line, gives, operation
from abhed.access.server.refusal import Refusal
from abhed.access.server.relay import Relay
from abhed.access.server.terms import tenant_permits
from abhed.core.events import Usage
from abhed.core.text import estimate_tokens
from abhed.data.team.table import Shown, now
from abhed.inference.model import Served
from abhed.inference.profile import probed_in
from abhed.inference.providers import model_for
from abhed.inference.vectors import VectorError, embed, rerank

Texts = Annotated[list[str], Field(min_length=1, max_length=2048)]


@dataclass(frozen=True)
class ModelInfo(Shown):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    default: bool
    max_model_len: int | None
    probed: datetime | None
    usable: bool
    """Whether it may chat: it has been probed, or this server does not ask for that."""
    profile: dict[str, Any]
    """What the probe settled: `tool_calls`, `dialect`, `strategy`, `working_limit` and so on."""
    checks: list[dict[str, Any]]


@dataclass(frozen=True)
class ModelList(Shown):
    object: Literal["list"]
    data: list[ModelInfo]


@dataclass(frozen=True)
class Counted(Shown):
    """An estimate."""

    prompt_tokens: int
    total_tokens: int


@dataclass(frozen=True)
class Embedding(Shown):
    object: Literal["embedding"]
    index: int
    embedding: list[float]


@dataclass(frozen=True)
class Embeddings(Shown):
    object: Literal["list"]
    model: str
    data: list[Embedding]
    usage: Counted


@dataclass(frozen=True)
class Ranked(Shown):
    index: int
    relevance_score: float


@dataclass(frozen=True)
class Ranking(Shown):
    model: str
    results: list[Ranked]
    usage: Counted


class Chat(BaseModel):
    """As OpenAI's. Other fields go to the model's server as they are."""

    model_config = ConfigDict(extra="allow")
    model: Line
    messages: Annotated[list[dict[str, Any]], Field(min_length=1)]
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None


class ToEmbed(Body):
    model: Line
    input: str | Texts
    encoding_format: Literal["float", "base64"] = "float"
    """Floats are returned either way, which OpenAI's clients accept."""
    user: str | None = None


class ToRank(Body):
    model: Line
    query: str
    documents: Texts
    top_n: Annotated[int, Field(ge=1)] | None = None


@operation("GET", "/v1/models", ANYONE)
async def list_models(call: Call) -> ModelList:
    """The models that your tenant may use, with what the probe found."""
    team, tenant, listed = call.team, await call.tenancy.terms(), []
    for name in await team.pool.names():
        if not tenant_permits(team.base, tenant, name):
            continue
        record = await team.pool.registry.get("models", name)
        probed = probed_in(record) if record else None
        own = team.base.settings.models.get(name)
        windows = (own and own.context_window, probed and probed.profile.get("window"))
        info = ModelInfo(
            *(name, "model", int(record.time.timestamp()) if record else 0, "abhed"),
            default=name == model_for(team.base),
            max_model_len=min((it for it in windows if isinstance(it, int)), default=None),
            probed=record.time if record else None,
            usable=bool(probed) or team.pool.unprobed,
            profile=probed.profile if probed else {},
            checks=list(probed.checks) if probed else [],
        )
        listed.append(info)
    return ModelList("list", listed)


async def _admitted(call: Caller, name: str) -> Served:
    team = call.team
    tenant, standing = await call.tenancy.meter.standing(call.user.id)
    if name not in await team.pool.names() or not tenant_permits(team.base, tenant, name):
        raise Refusal(
            404, f"The model {name} is not on offer. GET /v1/models lists those that are."
        )
    if refusal := standing.refusal():
        raise Refusal(429, refusal, retry_after=86_400 - int(now().timestamp()) % 86_400)
    return await team.pool.salted(name, call.tenancy.cache_salt)


async def _charge(call: Caller, model: str, usage: Usage) -> None:
    call.team.metrics.add(amounts := amounts_of(model, usage))
    await call.tenancy.meter.charge(call.user.id, amounts)


async def _estimated(call: Caller, model: str, texts: list[str]) -> Counted:
    tokens = estimate_tokens(sum(map(len, texts)))
    await _charge(call, model, Usage(tokens))
    return Counted(tokens, tokens)


def _names_a_place(message: dict[str, Any]) -> bool:
    """In `image_url`, `video_url` and the like, as text or as an object with a `url`."""
    content = message.get("content")
    parts = (it for it in content if isinstance(it, dict)) if isinstance(content, list) else ()
    given = (value for part in parts for key, value in part.items() if key.endswith("_url"))
    urls = (it.get("url") if isinstance(it, dict) else it for it in given)
    return any(not str(url).startswith("data:") for url in urls)


@operation("POST", "/v1/chat/completions", DEVELOPER, **gives("application/json"))
async def chat(call: Call, body: Chat) -> Response:
    """With `stream`, server-sent events."""
    served = await _admitted(call, body.model)
    if not (call.team.pool.unprobed or await call.team.pool.probed(body.model)):
        raise Refusal(
            403, f"{body.model} has not been probed. The operator runs `abhed models probe`."
        )

    if any(map(_names_a_place, body.messages)):
        raise Refusal(422, "Send media as data: URLs. The model's server is not to fetch anything.")

    async def charge(usage: Usage) -> None:
        await _charge(call, body.model, usage)

    request = body.model_dump(exclude_unset=True)
    return Relay(
        served, request, f"{call.tenancy.name}/{call.user.id}", call.team.pool.secrets, charge
    )


@operation("POST", "/v1/embeddings", DEVELOPER)
async def embeddings(call: Call, body: ToEmbed) -> Embeddings:
    served = await _admitted(call, body.model)
    texts = [body.input] if isinstance(body.input, str) else body.input
    try:
        vectors = await embed(served, texts)
    except VectorError as error:
        raise Refusal(424, call.team.pool.secrets.mask(str(error))) from None
    data = [Embedding("embedding", index, vector) for index, vector in enumerate(vectors)]
    return Embeddings("list", body.model, data, await _estimated(call, body.model, texts))


@operation("POST", "/v1/rerank", DEVELOPER)
async def rerank_documents(call: Call, body: ToRank) -> Ranking:
    """Best first."""
    served = await _admitted(call, body.model)
    try:
        scores = await rerank(served, body.query, body.documents)
    except VectorError as error:
        raise Refusal(424, call.team.pool.secrets.mask(str(error))) from None
    results = sorted(map(Ranked, range(len(scores)), scores), key=lambda it: -it.relevance_score)
    usage = await _estimated(call, body.model, [body.query + each for each in body.documents])
    return Ranking(body.model, results[: body.top_n], usage)
