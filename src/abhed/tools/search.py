"""The `search` tool, and the diagnostics that follow an edit. Retrieval loads on first use."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from abhed.core.events import Facts, Searched
from abhed.execution.sandbox import Sandbox
from abhed.inference.router import Router
from abhed.tools.tool import Context, Result, Tool, spec

if TYPE_CHECKING:
    from abhed.retrieval.searcher import Searcher

_SPEC = spec(
    "search",
    "Find code or docs by a name, a plain question, or: definition of X, callers of X, "
    "references to X, outline of FILE, repo map.",
    query=("string", ""),
)
_RECORDED = 30


class Search:
    """One for a session and its subagents."""

    def __init__(self, sandbox: Sandbox, router: Router, tenant: str = "local") -> None:
        self._sandbox, self._router, self._tenant = sandbox, router, tenant
        self._searcher: Searcher | None = None
        self._told: set[str] = set()
        self.tool = Tool(_SPEC, self._run, read_only=True)

    async def diagnostics(
        self, context: Context, path: str, before: bytes | None, after: bytes
    ) -> str:
        """The errors that an edit added to the file at this real path, one a line. Untrusted."""
        sandbox = self._sandbox
        if context.sandbox is not sandbox or not sandbox.config.settings.retrieval.diagnostics:
            return ""
        return await self._own().servers.new_errors(path, before, after)

    async def close(self) -> None:
        if self._searcher:
            await self._searcher.close()

    def _own(self) -> "Searcher":
        self._searcher = self._searcher or self._made(self._sandbox)
        return self._searcher

    def _made(self, sandbox: Sandbox) -> "Searcher":
        from abhed.retrieval.searcher import Searcher

        return Searcher(sandbox, self._router, tenant=self._tenant)

    async def _run(self, context: Context, query: str) -> Result:
        from abhed.retrieval.hits import rendered

        if context.sandbox is self._sandbox:
            searcher = self._own()
            answer = await searcher.search(query)
        else:
            # An attempt's copy does not outlive its branch, so nothing of it is kept.
            searcher = self._made(context.sandbox)
            try:
                answer = await searcher.search(query)
            finally:
                await searcher.close()
        absolute = searcher.sources.absolute
        hits = [replace(hit, path=context.relative(absolute(hit.path))) for hit in answer.hits]
        paths = tuple(dict.fromkeys(absolute(hit.path) for hit in answer.hits))[:_RECORDED]
        remarks = [note for note in answer.notes if note not in self._told]
        self._told.update(remarks)
        if answer.more or not hits:
            remarks.insert(0, f"{answer.more:,} more: grep lists all." if hits else "No matches.")
        facts = Facts(search=Searched(answer.shape, answer.tier, paths))
        return Result(rendered(hits), " ".join(remarks), facts=facts)
