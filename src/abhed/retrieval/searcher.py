"""Routes a query to a tier by its shape, and on to the next when that finds nothing."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from abhed.core.errors import AbhedError, ToolError
from abhed.core.text import whole
from abhed.execution.sandbox import Sandbox
from abhed.inference.router import Router
from abhed.retrieval import matching
from abhed.retrieval.hits import INSTALL, Answer, Hit, Unavailable
from abhed.retrieval.servers import Servers
from abhed.retrieval.shapes import Ask, classify
from abhed.retrieval.sources import Sources

if TYPE_CHECKING:
    from abhed.retrieval.index import Progress
    from abhed.retrieval.indexed import Indexed

QUERY_LIMIT = 2000
_LIMITS = {"question": 8, "name": 10, "literal": 10, "definition": 10, "outline": 120, "map": 2000}
_LISTED = 30
"""For callers and the like, where every hit is wanted."""


class Searcher:
    def __init__(
        self,
        sandbox: Sandbox,
        router: Router,
        *,
        tenant: str = "local",
        progress: "Progress | None" = None,
    ) -> None:
        self.sources = Sources(sandbox)
        self.servers = Servers(self.sources)
        self._router, self._tenant, self._progress = router, tenant, progress
        self._settings = sandbox.config.settings.retrieval
        self._indexed: Indexed | None = None

    async def search(
        self, query: str, *, limit: int | None = None, tiers: Sequence[int] = ()
    ) -> Answer:
        """`tiers` takes the place of the route that the settings give."""
        query = whole(query).replace("\0", " ")
        if not query.strip() or len(query) > QUERY_LIMIT:
            raise ToolError(f"Give a name or a question, of up to {QUERY_LIMIT:,} characters.")
        ask = classify(query)
        if ask.path:
            ask = replace(ask, path=self.sources.relative(ask.path))
        if ask.doubtful and not tiers:
            if (answer := await self._routed(ask, limit, [1])).hits:
                return answer
            ask = Ask(query, "question", query)
        return await self._routed(ask, limit, tiers or getattr(self._settings.routes, ask.shape))

    async def _routed(self, ask: Ask, limit: int | None, tiers: Sequence[int]) -> Answer:
        limit = limit or _LIMITS.get(ask.kind, _LISTED)
        hits: list[Hit] = []
        notes: list[str] = []
        for tier in tiers:
            try:
                hits = await (self._text, self._symbols, self._passages)[tier](ask, limit, notes)
            except Unavailable as error:
                notes.append(str(error))
            except ImportError as error:
                notes.append(f"{INSTALL} for symbols and ranked search: {error.name} is missing.")
            if hits:
                break
        return Answer(ask.shape, hits[:limit], [*dict.fromkeys(notes)], len(hits[limit:]))

    async def indexed(self) -> "Indexed":
        if self._indexed is None:
            # Loading these libraries takes long enough to freeze a terminal.
            module = await asyncio.to_thread(import_module, "abhed.retrieval.indexed")
            self._indexed = self._indexed or module.Indexed(
                self.sources, self._router, self._tenant
            )
            self._indexed.progress = self._progress
        return self._indexed

    async def close(self) -> None:
        await self.servers.close()
        if self._indexed:
            await self._indexed.close()

    async def _text(self, ask: Ask, limit: int, notes: list[str]) -> list[Hit]:
        match ask.kind:
            case "question":
                return await matching.by_keywords(self.sources, ask.query, limit)
            case "literal":
                return await matching.by_text(self.sources, ask.subject)
            case "map":
                return []
            case "outline":
                paths = (await self.sources.named(ask.subject))[:_LISTED]
                files = await self.sources.hits([(path, 1, "") for path in paths], 0)
                return files or await matching.by_text(self.sources, ask.subject)
        if ask.kind in ("definition", "references") and (hits := await self._served(ask, notes)):
            return hits
        return await matching.by_name(self.sources, ask)

    async def _served(self, ask: Ask, notes: list[str]) -> list[Hit]:
        seen = await matching.by_name(self.sources, replace(ask, kind="name"))
        try:
            return await self.servers.locate(ask, seen)
        except AbhedError as error:
            notes.append(str(error))
            return []

    async def _symbols(self, ask: Ask, limit: int, notes: list[str]) -> list[Hit]:
        indexed = await self.indexed()
        if ask.kind in ("definition", "references") and (ask.line or ask.owner):
            # Syntax cannot tell which of several things of one name is meant. Types can.
            hits = await indexed.exact(ask, notes)
            if not hits and (ask.line or ask.kind == "references"):
                hits = await self._served(ask, notes)
            if hits:
                return hits
        return await indexed.symbols(ask, notes)

    async def _passages(self, ask: Ask, limit: int, notes: list[str]) -> list[Hit]:
        if ask.shape == "structure":
            limit = min(limit, _LIMITS["question"])
        return await (await self.indexed()).passages(ask.subject or ask.query, limit, notes)
