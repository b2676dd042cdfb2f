"""Keeps a session's log, its state and its listeners in step."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

from msgspec.structs import replace

from abhed.control.state import apply, fold
from abhed.core.entry import Delta, Entry, Listener
from abhed.core.events import Decision, Event, Note, Prefix, Stopped
from abhed.core.inbox import Letter, Posted
from abhed.core.secrets import Secrets
from abhed.core.text import whole
from abhed.data.log import Log

L = TypeVar("L", bound=Letter)

INBOX_SECONDS = 0.25
"""How soon a letter from another process is noticed."""

_OUTSIDE_TEXT: dict[type, tuple[str, ...]] = {
    Decision: ("reason", "preview"),
    Prefix: ("memory",),
    Note: ("text", "quoted"),
    Stopped: ("detail",),
}


class Journal:
    def __init__(
        self, log: Log, history: list[Entry], listeners: list[Listener], secrets: Secrets
    ) -> None:
        self.log, self.session, self.state = log, log.session, fold(history)
        self._listeners, self._secrets = listeners, secrets
        self._mail = asyncio.Event()

    async def append(
        self,
        *events: Event,
        actor: str | None = None,
        sync: bool = False,
        taking: Posted | None = None,
    ) -> None:
        entries = await self.log.append(
            [self._cleaned(event) for event in events],
            actor=taking.actor if taking else actor,
            sync=sync,
            taking=taking.id if taking else None,
        )
        for entry in entries:
            apply(self.state, entry)
        for entry in entries:
            self.announce(entry)

    @contextmanager
    def if_slow(self, note: Note) -> Iterator[None]:
        """Put the note on record if the block is still running after a second."""

        async def later() -> None:
            await asyncio.sleep(1)
            await self.append(note)

        task = asyncio.create_task(later())
        try:
            yield
        finally:
            task.cancel()

    def announce(self, item: Entry | Delta) -> None:
        for listener in self._listeners:
            listener(item)

    def live_output(self, call: str) -> Callable[[str], None]:
        """Announces a command's output, holding back what may be the first half of a secret."""
        held = ""

        def show(text: str) -> None:
            nonlocal held
            shown, held = self._secrets.split(held + text)
            self.announce(Delta(self.session, "output", shown, call))

        return show

    def clean(self, text: str) -> str:
        return self._secrets.mask(whole(text))

    def _cleaned(self, event: Event) -> Event:
        if names := _OUTSIDE_TEXT.get(type(event)):
            return replace(event, **{name: self.clean(getattr(event, name)) for name in names})
        return event

    async def post(self, letter: Letter, actor: str) -> None:
        await self.log.post(letter, actor)
        self._mail.set()

    async def withdraw(self, kind: type[L]) -> list[L]:
        taken: list[L] = []
        for posted in await self.log.letters():
            if isinstance(posted.letter, kind):
                await self.append(taking=posted)
                taken.append(cast(L, posted.letter))
        return taken

    async def wait_for_mail(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(INBOX_SECONDS):
                await self._mail.wait()
        self._mail.clear()
