"""Tier 0's language servers: definitions, references, and the errors that an edit caused.

A server may run the project's code, such as a build script, and nobody has approved that. So they
run in a read-only sandbox of their own, and only where the sandbox contains commands.
"""

import asyncio
import re
from collections import Counter
from contextlib import AsyncExitStack

from abhed.core.errors import AbhedError
from abhed.core.text import one_line
from abhed.execution.sandbox import Sandbox
from abhed.retrieval.hits import Hit, Unavailable
from abhed.retrieval.languages import Language, language_of
from abhed.retrieval.lsp import Diagnostic, Location, Server, path_of, uri_of
from abhed.retrieval.shapes import Ask
from abhed.retrieval.sources import FILE_LIMIT, Sources, standing

_SEARCH_SECONDS, _EDIT_SECONDS = 15, 3
_MOST_ERRORS, _MOST_MISSES, _MOST_PLACES = 8, 3, 500
_CREATED, _CHANGED, _DELETED = 1, 2, 3


class Servers:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._stack = sources, AsyncExitStack()
        self._sandbox: Sandbox | None = None
        self._starting: dict[tuple[str, ...], asyncio.Task[Server]] = {}
        self._launching = asyncio.Lock()
        self._stamps: dict[str, str] | None = None
        self._misses: Counter[str] = Counter()

    async def locate(self, ask: Ask, seen: list[Hit]) -> list[Hit]:
        """`seen` are lines with the name in them, best first. The server is asked about one."""
        here = (it for it in seen if it.path.startswith(ask.path) and ask.line in (0, it.line))
        start = next((hit for hit in here if language_of(hit.path)), None)
        if not (start and (language := language_of(start.path)) and await self._command(language)):
            return []
        lines = (await self._sources.lines([start.path])).get(start.path, [])
        row = "".join(lines[start.line - 1 : start.line])
        if (found := re.search(rf"(?<![\w$]){re.escape(ask.name)}(?![\w$])", row)) is None:
            return []
        column = len(row[: found.start()].encode("utf-16-le")) // 2
        at = {"line": start.line - 1, "character": column}
        method = "definition" if ask.kind == "definition" else "references"
        path, shape = self._sources.absolute(start.path), list[Location] | Location | None
        try:
            async with asyncio.timeout(_SEARCH_SECONDS):
                server = await self._ready(language)
                async with server.opened(path, language.name, "\n".join(lines)) as document:
                    params = document | {"position": at, "context": {"includeDeclaration": False}}
                    answer = await server.patiently(f"textDocument/{method}", params, shape)
        except TimeoutError:
            raise Unavailable(f"The {language.name} language server is not ready yet.") from None
        places = {
            (self._sources.relative(path_of(each.uri)), each.range.start.line + 1, "")
            for each in (answer if isinstance(answer, list) else filter(None, [answer]))
        }
        ordered = sorted(places, key=lambda place: (-standing(place[0]), place))
        return await self._sources.hits(ordered[:_MOST_PLACES], 0)

    async def new_errors(self, path: str, before: bytes | None, after: bytes) -> str:
        """Empty if there are none, or if no server can tell in time. It never fails an edit."""
        language = language_of(path)
        if not language or len(after) > FILE_LIMIT or self._misses[language.name] >= _MOST_MISSES:
            return ""

        async def errors(server: Server, content: bytes) -> list[Diagnostic]:
            text = content.decode("utf-8-sig", "replace")
            found = await server.diagnostics(path, language.name, text)
            return [each for each in found if each.severity == 1]

        try:
            if not await self._command(language):
                return ""
            async with asyncio.timeout(_EDIT_SECONDS):
                server = await self._ready(language)
                now = await errors(server, after)
                old = await errors(server, before) if now and before else []
        except (TimeoutError, AbhedError):
            # A server that is always late would tax every edit.
            self._misses[language.name] += 1
            return ""
        self._misses[language.name] = 0
        excused, rows = Counter(each.message for each in old), []
        for each in now:
            excused[each.message] -= 1
            if excused[each.message] < 0:
                rows.append(f"line {each.range.start.line + 1}: {one_line(each.message, 200)}")
        more = [f"and {len(rows) - _MOST_ERRORS} more"] * (len(rows) > _MOST_ERRORS)
        return "\n".join(rows[:_MOST_ERRORS] + more)

    async def close(self) -> None:
        for task in self._starting.values():
            task.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        await self._stack.aclose()

    async def _command(self, language: Language) -> tuple[str, ...]:
        sandbox = self._sources.sandbox
        own = sandbox.config.settings.retrieval.language_servers.get(language.name)
        usual = [tuple(line.split()) for line in language.servers]
        for argv in usual if own is None else [own]:
            if argv and sandbox.contained and await sandbox.which(argv[0]):
                task = self._starting.get(argv)
                if not (task and task.done() and task.exception()):
                    return argv
        return ()

    async def _ready(self, language: Language) -> Server:
        """A server that has been told of every change. It goes on starting if the caller leaves."""
        if not (argv := await self._command(language)):
            raise Unavailable(f"The {language.name} language server did not start.")
        task = self._starting.get(argv)
        if task is None or (task.done() and not task.result().alive):
            task = self._starting[argv] = asyncio.create_task(self._start(argv))
        server = await asyncio.shield(task)
        if self._sandbox:
            await self._sandbox.refresh()
        await self._announce()
        return server

    async def _start(self, argv: tuple[str, ...]) -> Server:
        async with self._launching:
            if self._sandbox is None:
                await self._announce()
                sibling = self._sources.sandbox.sibling(writable=False)
                self._sandbox = await self._stack.enter_async_context(sibling)
        server = Server(self._sandbox, argv)
        await server.initialize()
        return server

    async def _announce(self) -> None:
        now = await self._sources.listing()
        old, self._stamps = now if self._stamps is None else self._stamps, now
        changes = [
            {
                "uri": uri_of(self._sources.absolute(path)),
                "type": _DELETED if path not in now else _CHANGED if path in old else _CREATED,
            }
            for path in {path for path, _ in now.items() ^ old.items()}
        ]
        for task in self._starting.values():
            if changes and task.done() and not task.exception():
                task.result().notify("workspace/didChangeWatchedFiles", {"changes": changes})
