"""What the records need of a database, and the embedded one."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

from abhed.core.errors import LogError
from abhed.core.home import private_folder
from abhed.data.sqlite_file import explained
from abhed.data.team.schema import MIGRATIONS

T = TypeVar("T")


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    """Parameters are written `?`."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Rows: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    async def run(
        self, tenant: str | None, work: Callable[[Transaction], T], *, sync: bool = False
    ) -> T:
        """Do `work` in one transaction, off the event loop. With `sync` it is then on disk.

        It touches only the rows of `tenant`, unless that is None.
        """

    async def close(self) -> None: ...


class SqliteDatabase:
    def __init__(self, path: Path) -> None:
        self._path, self._thread = path, ThreadPoolExecutor(1, "records")
        with explained(path):
            private_folder(path.parent)
            path.touch(0o600)
            self._connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
            self._migrate()

    def _migrate(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise LogError(f"A newer Abhed wrote {self._path}. Upgrade to use it.")
        self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(
                f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;"
            )

    async def run(
        self, tenant: str | None, work: Callable[[Transaction], T], *, sync: bool = False
    ) -> T:
        def transact() -> T:
            with explained(self._path):
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                with self._connection:
                    result = work(self._connection)
                if sync:
                    # What was deleted or erased must not live on in the write-ahead log.
                    self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return result

        return await asyncio.get_running_loop().run_in_executor(self._thread, transact)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._connection.close)
        self._thread.shutdown()
