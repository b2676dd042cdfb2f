"""The one writer of a session in the embedded store."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from abhed.core.entry import Entry
from abhed.core.events import Event, Note
from abhed.core.inbox import Letter, Posted
from abhed.data import sqlite_file
from abhed.data.chain import TOMBSTONE, Chain

_LETTERS: msgspec.json.Decoder[Letter] = msgspec.json.Decoder(Letter)


class SqliteLog:
    def __init__(
        self,
        path: Path,
        database: sqlite3.Connection,
        head: int,
        chain: Chain,
        epoch: int,
        held: ExitStack,
    ) -> None:
        """`head` is the locked file of the signed head. Closing `held` releases it."""
        self.session = chain.session
        self._path, self._database, self._head = path, database, head
        self._chain, self._epoch, self._held = chain, epoch, held

    async def append(
        self,
        events: Sequence[Event],
        *,
        actor: str | None = None,
        sync: bool = False,
        taking: int | None = None,
    ) -> list[Entry]:
        return self._commit(events, actor, sync, "DELETE FROM inbox WHERE id = ?", [(taking,)])

    async def erase(self, seqs: Sequence[int], reason: str, actor: str) -> None:
        tombstone = Note(TOMBSTONE, reason, data={"events": list(seqs)})
        self._database.execute("PRAGMA secure_delete = ON")
        erasing = "UPDATE events SET payload = NULL WHERE session = ? AND seq = ?"
        self._commit([tombstone], actor, True, erasing, [(self.session, seq) for seq in seqs])
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _commit(
        self,
        events: Sequence[Event],
        actor: str | None,
        sync: bool,
        statement: str,
        parameters: Sequence[Sequence[object]],
    ) -> list[Entry]:
        added = self._chain.rows(events, actor, self._epoch)
        with sqlite_file.explained(self._path):
            self._database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            with self._database:
                for row, _ in added:
                    sqlite_file.insert(self._database, self.session, row)
                self._database.executemany(statement, parameters)
            for row, _ in added:
                self._chain.advance(row)
            # Only synced events are signed for: after a power cut the head is never ahead.
            if sync:
                os.pwrite(self._head, self._chain.head(), 0)
        return [entry for _, entry in added]

    async def post(self, letter: Letter, actor: str) -> None:
        with sqlite_file.explained(self._path):
            sqlite_file.post(self._database, self.session, letter, actor)

    async def letters(self) -> list[Posted]:
        query = "SELECT id, actor, letter FROM inbox WHERE session = ? ORDER BY id"
        return [
            Posted(number, actor, _LETTERS.decode(letter))
            for number, actor, letter in self._database.execute(query, (self.session,))
        ]

    async def close(self) -> None:
        self._held.close()
