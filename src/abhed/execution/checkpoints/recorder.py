"""Drives a `History` from the event loop: in turn, off the loop when slow, and never half way."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from os import fsdecode
from typing import TYPE_CHECKING, TypeVar

from abhed.core.errors import AbhedError, ToolError
from abhed.core.settings.schema import Config
from abhed.execution.checkpoints.history import History
from abhed.execution.checkpoints.reports import Changes, listed
from abhed.execution.checkpoints.scope import Limits
from abhed.execution.checkpoints.store import store_folder

if TYPE_CHECKING:
    from abhed.execution.sandbox import Sandbox

T = TypeVar("T")
BEAT = 0.1
_GIT_SECONDS = 30


async def to_its_end(work: Callable[[], T]) -> T:
    """Run in a thread. A thread cannot be cancelled, so cancelling this waits for it."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    finally:
        if not future.done():
            await asyncio.wait([future])
            future.exception()


class Recorder:
    def __init__(
        self,
        config: Config,
        sandbox: "Sandbox | None",
        folder: str,
        name: str,
        limits: Limits | None,
        report: Callable[[str], object] | None,
    ) -> None:
        self._config, self._sandbox, self._folder, self._name = config, sandbox, folder, name
        self._limits, self._report = limits or Limits(), report
        self._store = store_folder(config.home.state, config.folder)
        self._history: History | None = None
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._beating: asyncio.TimerHandle | None = None
        self._due, self._prompt, self._protect = True, False, False
        self._calls = 0
        self._unreported: int | None = None
        self._told: set[str] = set()

    def has_journal(self) -> bool:
        return self._history is not None or (self._store / "sessions" / self._name).exists()

    def begin(self, *, protect: bool) -> None:
        self._due = self._prompt = True
        self._protect = protect
        self._start()

    def _start(self) -> None:
        task = asyncio.create_task(self._in_background())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _in_background(self) -> None:
        # After a failure it is still due, so the first write tries again and reports the cause.
        with suppress(AbhedError):
            await self.run(lambda history: None, based=True)

    async def run(self, work: Callable[[History], T], *, based: bool = False) -> T:
        async with self._turn:
            with self._explained():
                history = await self._ready(based=based)
                return await to_its_end(lambda: work(history))

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        if self._due and self._tasks:
            # Unlike taking the checkpoint ourselves, this wait can be interrupted at once.
            await asyncio.wait(self._tasks)
        self._calls += 1
        try:
            await self._observe()
            if self._beating is None:
                self._beating = asyncio.get_running_loop().call_later(BEAT, self._beat)
            yield
        finally:
            self._calls -= 1
            # If this fails the call stays open in the journal, and the next look records it.
            with suppress(ToolError):
                if self._history and self._history.journal.in_call:
                    await self._observe()

    async def finish(self) -> Changes:
        since, self._unreported = self._unreported, None
        history = self._history
        if since is None or history is None or len(history.journal.records) == since:
            return Changes()
        return await self.run(lambda history: history.changes(since))

    async def close(self) -> None:
        if self._beating:
            self._beating.cancel()
        if self._history:
            self._history.tree.stopping = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        async with self._turn:
            if history := self._history:
                self._history = None
                await to_its_end(history.close)

    async def _observe(self) -> None:
        async with self._turn:
            with self._explained():
                history = await self._ready(based=True)
                if self._unreported is None:
                    self._unreported = len(history.journal.records)
                touched, running = history.tree.touched(), self._calls > 0
                if history.is_quick(touched):
                    history.observe(touched, running=running)
                else:
                    await to_its_end(lambda: history.observe(touched, running=running))

    def _beat(self) -> None:
        self._beating = None
        if self._calls and self._history:
            self._history.journal.beat()
            self._beating = asyncio.get_running_loop().call_later(BEAT, self._beat)

    def _open(self) -> None:
        self._history = History(self._config, self._folder, self._name, self._limits)

    async def _ready(self, *, based: bool) -> History:
        if self._history is None:
            await to_its_end(self._open)
        history, loop = self._history, asyncio.get_running_loop()
        assert history is not None
        if based and self._due:

            def ignored() -> list[str]:
                asking = self._git_files(
                    "--others", "--ignored", "--exclude-standard", "--directory"
                )
                return asyncio.run_coroutine_threadsafe(asking, loop).result()

            await to_its_end(lambda: history.checkpoint(ignored, prompt=self._prompt))
            self._prompt = False
            await self._mind_left_out(history)
            self._due = False
        return history

    async def _mind_left_out(self, history: History) -> None:
        left_out, guarded = history.left_out(), list[str]()
        if self._protect and self._sandbox and left_out and (data := history.irreplaceable()):
            tracked = set(await self._git_files("--cached"))
            guarded = [path for path in data if path not in tracked]
            self._sandbox.read_only([f"{self._sandbox.folder}/{path}" for path in guarded])
        if self._report and not self._told.issuperset(left_out):
            self._told.update(left_out)
            note = f"Left out of the checkpoint, so undo cannot restore: {listed(left_out)}."
            if guarded and self._sandbox and self._sandbox.contained:
                note += f" Read-only in auto mode: {listed(guarded)}."
            self._report(note)

    async def _git_files(self, *options: str) -> list[str]:
        """Git runs in the sandbox, since a repository's settings can name programs."""
        with suppress(AbhedError, TimeoutError):
            if self._sandbox is not None:
                listing = self._sandbox.run(["git", "ls-files", "-z", *options], quota=None)
                found = (await asyncio.wait_for(listing, _GIT_SECONDS)).stdout
                return [path.rstrip("/") for path in fsdecode(found).split("\0") if path]
        return []

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ToolError(
                f"Cannot use the checkpoints in {self._store}: {error.strerror or error}. "
                "Nothing is changed without one. Check that folder's space and permissions."
            ) from error
