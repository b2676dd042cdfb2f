"""Asks a server what it is and what it has. None of this makes a model run."""

import asyncio
import re
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from abhed.core.events import Json
from abhed.inference.http import Http, HttpError
from abhed.inference.servers.kinds import SERVERS, Server

PATIENCE = 5
"""Seconds. A server that is slower than this to describe itself is used undescribed."""
OLLAMA_WINDOW = 32_768
"""Ollama allocates the whole window, so the model's own may not fit in memory."""
_LIVE_WINDOWS = ("max_model_len", "context_window", "max_input_tokens", "context_length")


class Card(Struct, frozen=True):
    """None is for what the server did not say."""

    server: Server
    window: int | None = None
    window_source: str = "unknown"
    longest: int | None = None
    """The most that a client may ask for, where the client sets the window."""
    slots: int | None = None
    tools: bool | None = None
    images: bool | None = None
    reasons: bool | None = None
    origin: str = ""
    """The weights' own name, where they are served under another."""
    warning: str = ""
    answered: bool = True


async def card_of(http: Http, server: Server, model: str) -> Card:
    try:
        async with asyncio.timeout(PATIENCE):
            if server.kind == "ollama":
                return _ollama(await _page(http, "/api/show", {"model": model}), server)
            if server.kind == "llamacpp" and (card := await _llamacpp(http, server, model)):
                return card
            listed = entries(await _page(http, "/models"))
            card = _listed(listed, server, model)
            # Only /props tells that a template drops the tools.
            if server.kind == "openai" and card.server.kind == "llamacpp":
                return await _llamacpp(http, card.server, model) or card
            return card
    except (HttpError, TimeoutError):
        blank = _ollama({}, server) if server.kind == "ollama" else Card(server)
        return replace(blank, answered=False)


def entries(page: Any) -> list[Json]:
    listed = page.get("data") if isinstance(page, dict) else page
    return [each for each in listed if _table(each).get("id")] if isinstance(listed, list) else []


def recognised(listed: list[Json]) -> Server | None:
    owners = {str(each.get("owned_by")) for each in listed}
    return next((server for server in SERVERS.values() if owners == {server.owner}), None)


async def _page(http: Http, path: str, body: Json | None = None) -> Any:
    encoded = msgspec.json.encode(body) if body else b""
    async with http.request("POST" if body else "GET", path, encoded) as response:
        content = await response.whole(16 << 20)
    try:
        return msgspec.json.decode(content) if response.status == 200 else {}
    except (ValueError, RecursionError):
        return {}


def _listed(listed: list[Json], server: Server, model: str) -> Card:
    if server.kind == "openai":
        server = recognised(listed) or server
    by_name = {str(each["id"]): each for each in listed}
    entry = by_name.get(model) or (listed[0] if len(listed) == 1 else {})
    # An adapter has the window of the model that it adapts.
    base = by_name.get(str(entry.get("parent")), {})
    fields = {key: entry.get(key) or base.get(key) for key in _LIVE_WINDOWS}
    fields = {"meta.n_ctx": _table(entry.get("meta")).get("n_ctx")} | fields
    card = Card(server, origin=str(entry.get("root") or ""))
    if entry.get("owned_by") == "library":
        warning = f"This looks like Ollama, whose /v1 cuts long prompts. Use ollama:{model}."
        card = replace(card, warning=warning)
    for key, value in fields.items():
        if window := _count(value):
            return replace(card, window=window, window_source=f"the server's {key}")
    return card


async def _llamacpp(http: Http, server: Server, model: str) -> Card | None:
    beside = "/.." if http.base_url.endswith("/v1") else ""
    page = _table(await _page(http, f"{beside}/props"))
    if page.get("role") == "router":
        page = _table(await _page(http, f"{beside}/props?model={quote(model, safe='')}"))
    if not (window := _count(_table(page.get("default_generation_settings")).get("n_ctx"))):
        return None
    return Card(
        server,
        window,
        "the server's n_ctx",
        slots=_count(page.get("total_slots")),
        tools=_flag(_table(page.get("chat_template_caps")).get("supports_tools")),
        images=_flag(_table(page.get("modalities")).get("vision")),
        origin=str(page.get("model_path") or "").rpartition("/")[2],
    )


def _ollama(shown: Any, server: Server) -> Card:
    page = _table(shown)
    facts = _table(page.get("model_info"))
    lengths = (it for key, it in facts.items() if re.fullmatch(r"[^.]+\.context_length", key))
    longest = _count(next(lengths, None))
    window, source = OLLAMA_WINDOW, "Abhed's default for Ollama"
    if found := re.search(r"^num_ctx\s+([1-9]\d*)", str(page.get("parameters")), re.MULTILINE):
        window, source = int(found[1]), "the Modelfile's num_ctx"
    if longest and longest <= window:
        window, source = longest, "the model's context_length"
    card = Card(server, window, source, longest)
    if isinstance(can := page.get("capabilities"), list):
        return replace(
            card, tools="tools" in can, images="vision" in can, reasons="thinking" in can
        )
    return card


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None
