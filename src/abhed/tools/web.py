"""`fetch` and `web_search`. They exist only where a broker is set up, and reach nothing else."""

from abhed.core.errors import SettingsError, ToolError
from abhed.core.secrets import Secrets
from abhed.core.settings.schema import Config
from abhed.core.text import one_line
from abhed.egress.protocol import FETCH, MOST_REDIRECTS, SEARCH, Fetch, Hits, Page, Search
from abhed.tools.tool import Context, Result, Tool, spec

_FETCH = spec(
    "fetch",
    "Read a web page as text. Only sites that the administrator has listed can be reached.",
    url=("string", ""),
    offset=("integer?", "the character to start at, for a long page"),
)
_SEARCH = spec("web_search", "Search the web. Gives titles and addresses.", query=("string", ""))
_ROOM = 400


def web_tools(config: Config, secrets: Secrets, tenant: str, session: str) -> list[Tool]:
    settings = config.settings.broker
    if not settings.url:
        return []
    if not settings.url.startswith("https://") or not settings.client_cert_file:
        raise SettingsError("[broker] needs an https url and a client_cert_file.")
    managed = any(
        layer.origin == "managed" and "url" in layer.table.get("broker", {})
        for layer in config.layers
    )
    if not (managed or config.permits_endpoint(settings.url)):
        raise SettingsError(f"The managed settings do not allow the broker {settings.url}.")

    async def fetch(context: Context, url: str, offset: int = 0) -> Result:
        from abhed.egress.client import ask

        for _ in range(MOST_REDIRECTS + 1):
            asked = Fetch(url, tenant=tenant, reference=f"{session}/{context.call}")
            page = await ask(settings, secrets, FETCH, asked, Page)
            if page.moved is None:
                return _part(page, max(offset, 0), context.cap)
            if not await context.permit("fetch", {"url": (url := page.moved)}):
                return Result(url, "It redirects to this address, which was not allowed.", ok=False)
        raise ToolError(f"It redirects more than {MOST_REDIRECTS} times.")

    async def search(context: Context, query: str) -> Result:
        from abhed.egress.client import ask

        asked = Search(query, tenant=tenant, reference=f"{session}/{context.call}")
        hits = (await ask(settings, secrets, SEARCH, asked, Hits)).results
        found = (
            f"{one_line(hit.title or '', 200)}\n{hit.url}\n{one_line(hit.content or '', 400)}"
            for hit in hits
        )
        return Result("\n\n".join(found), "" if hits else "Nothing was found.")

    return [Tool(_FETCH, fetch), *([Tool(_SEARCH, search)] if settings.search else [])]


def _part(page: Page, offset: int, cap: int) -> Result:
    head = f"{one_line(page.url, _ROOM // 2)}\n\n"
    end, size, ok = offset + max(cap - _ROOM, _ROOM), len(page.text), page.status < 400
    remarks = [] if ok else [f"The site answered with status {page.status}."]
    if end < size:
        remarks.append(f"It has {size:,} characters. For more, fetch it with offset={end}.")
    elif offset >= size:
        remarks.append(f"It has only {size:,} characters.")
    return Result(head + page.text[offset:end], " ".join(remarks), ok)
