"""Checkpoints and undo. This module is only the door: the rest loads when a checkpoint starts."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING

from abhed.core.events import Mode
from abhed.core.settings.schema import Config
from abhed.execution.checkpoints.reports import Changes, Undo

if TYPE_CHECKING:
    from abhed.execution.checkpoints.recorder import Recorder
    from abhed.execution.checkpoints.scope import Limits
    from abhed.execution.sandbox import Sandbox

__all__ = ["Changes", "Checkpoints", "Undo"]

HEAD_START = 0.05
"""Seconds for the request to leave before the checkpoint competes with it."""


class Checkpoints:
    """For a root session and its subagents. With no sandbox, it can only diff and undo."""

    def __init__(
        self,
        config: Config,
        sandbox: "Sandbox | None",
        session_id: str,
        limits: "Limits | None" = None,
    ) -> None:
        self._config, self._sandbox, self._limits = config, sandbox, limits
        self._session = session_id.partition(".")[0]
        self._recorders: dict[str, Recorder] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._mode, self._prompted = config.settings.mode, False
        self.on_left_out: Callable[[str], object] = lambda note: None
        """Called with a note for the user, when a checkpoint leaves out something new."""

    def begin(self, mode: Mode | None = None) -> None:
        """At each user prompt: start a checkpoint, which runs while the model thinks."""
        self._mode, self._prompted = mode or self._mode, True
        if self._mode != "plan" and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(HEAD_START, self._started)

    def writing(self) -> AbstractAsyncContextManager[None]:
        """Goes around each call that can write. Raises ToolError if no checkpoint can be taken."""
        if self._copy_folder() is None:
            return self._started().writing()
        # The workspace changes only in `merging`. The copy is followed once it has a mark.
        recorder = self._working()
        return recorder.writing() if recorder.has_journal() else nullcontext()

    @asynccontextmanager
    async def merging(self) -> AsyncIterator[None]:
        """Goes around the merge of the sandbox's own copy into the workspace."""
        async with self._started().writing():
            yield

    async def finish(self) -> Changes:
        """What the session has changed since the last `finish`."""
        self._stop_timer()
        recorder = self._recorders.get(self._session)
        return await recorder.finish() if recorder else Changes()

    async def mark(self) -> str:
        """The digest of a manifest of the files as they are now."""
        return await self._working().run(lambda history: history.mark(), based=True)

    async def restore(self, mark: str) -> dict[str, str]:
        """Take back this session's changes since a mark. Returns the paths that stay, and why.

        If the mark is from another machine, the whole workspace is made to match it.
        """
        recorder = self._working()
        async with recorder.writing():
            return await recorder.run(lambda history: history.restore(mark))

    async def diff(self) -> str:
        """The session's changes that have not been undone."""
        return await self._recorder().run(lambda history: history.diff())

    async def plan_undo(self, *, everything: bool = False) -> Undo:
        """Preview undoing the last prompt that changed files, or all of them."""
        return await self._recorder().run(lambda history: history.plan_undo(everything=everything))

    async def apply_undo(self, undo: Undo) -> Undo:
        """Returns what was really done: a file that changed since the preview is a conflict."""
        return await self._recorder().run(lambda history: history.apply_undo(undo))

    async def close(self) -> None:
        self._stop_timer()
        while self._recorders:
            await self._recorders.popitem()[1].close()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _copy_folder(self) -> str | None:
        return self._sandbox.copy.folder if self._sandbox and self._sandbox.copy else None

    def _working(self) -> "Recorder":
        """The recorder of the folder that commands write to."""
        folder = self._copy_folder()
        return self._recorder(folder) if folder else self._started()

    def _started(self) -> "Recorder":
        self._stop_timer()
        recorder = self._recorder()
        if self._prompted:
            self._prompted = False
            recorder.begin(protect=self._mode == "auto" and not self._copy_folder())
        return recorder

    def _recorder(self, copy: str | None = None) -> "Recorder":
        name = f"{self._session}.copy" if copy else self._session
        if name not in self._recorders:
            from abhed.execution.checkpoints.recorder import Recorder

            config, report = self._config, self.on_left_out if not copy else None
            self._recorders[name] = Recorder(
                config, self._sandbox, copy or config.folder, name, self._limits, report
            )
        return self._recorders[name]
