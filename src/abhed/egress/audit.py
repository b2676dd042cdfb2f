"""One tenant's audit log: the event store's chain, with bodies kept whole by their digests.

Each start of the broker opens the next numbered volume, so that a missing one shows.
"""

from collections.abc import AsyncIterator
from hashlib import sha256
from pathlib import Path

from abhed.core.entry import Entry
from abhed.core.errors import LogError
from abhed.core.events import Note
from abhed.data.artifacts import FolderArtifacts
from abhed.data.log import Log
from abhed.data.sqlite_store import SqliteStore


class Audit:
    def __init__(self, state: Path, tenant: str) -> None:
        self._folder, self._store = state / tenant, SqliteStore(state, tenant)
        self.bodies = FolderArtifacts(state, tenant)
        self._log: Log | None = None

    def _volumes(self) -> list[str]:
        stems = (path.stem for path in self._folder.glob("*/[0-9]*") if path.is_file())
        last = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
        return [f"{number:06}" for number in range(1, last + 1)]

    async def open(self) -> None:
        self._log, _ = await self._store.drive(f"{len(self._volumes()) + 1:06}")

    async def close(self) -> None:
        if self._log:
            await self._log.close()

    async def record(
        self, client: str, kind: str, text: str, body: bytes = b"", **data: object
    ) -> None:
        """It is on disk when this returns."""
        assert self._log
        if body:
            data |= {"body": await self.bodies.put(body), "size": len(body)}
        await self._log.append([Note(kind, text, data=data)], actor=client, sync=True)

    async def entries(self) -> AsyncIterator[Entry]:
        for volume in self._volumes():
            for entry in await self._store.read(volume):
                yield entry

    async def verify(self) -> int:
        """The number of records. Raises at the first record or body that is changed or gone."""
        count = 0
        for volume in self._volumes():
            if not (self._folder / "logs" / f"{volume}.sqlite").exists():
                raise LogError(f"Volume {volume} of {self._folder.name}'s audit log is missing.")
            count += await self._store.verify(volume)
        async for entry in self.entries():
            if isinstance(entry.event, Note) and (key := entry.event.data.get("body")):
                body = await self.bodies.get(key)
                if body is None or not sha256(body).hexdigest().startswith(key):
                    where = f"record {entry.envelope.seq} of volume {entry.envelope.session}"
                    raise LogError(f"The body of {where} is missing or was changed.")
        return count
