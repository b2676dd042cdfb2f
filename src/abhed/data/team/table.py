"""Rows as frozen dataclasses. The API returns these very types."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from abhed.data.team.database import Database, Transaction

R = TypeVar("R", bound="Shown")


class Shown:
    """The base of what the API returns: in its document, every field is present and described."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    __pydantic_config__ = {
        "json_schema_serialization_defaults_required": True,
        "use_attribute_docstrings": True,
    }


def now() -> datetime:
    return datetime.now(UTC)


def stored(value: object) -> object:
    """A value as a column holds it."""
    match value:
        case datetime():
            return value.astimezone(UTC).isoformat(timespec="microseconds")
        case bool():
            return int(value)
        case str():
            return value.replace("\0", "\ufffd")
        case _ if isinstance(value, tuple | list | dict) or is_dataclass(value):
            return msgspec.json.encode(value).decode()
    return value


def change(transaction: Transaction, sql: str, *values: object) -> int:
    """Returns the number of rows changed."""
    return transaction.execute(sql, [*map(stored, values)]).rowcount


def query(transaction: Transaction, sql: str, *values: object) -> list[Any]:
    return transaction.execute(sql, [*map(stored, values)]).fetchall()


class Table(Generic[R]):
    def __init__(self, name: str, kind: type[R], key: str, nested: Sequence[str] = ()) -> None:
        """`nested` names the columns that hold JSON."""
        self.name, self._kind, self._key, self._nested = name, kind, key, nested
        self._columns = [each.name for each in fields(kind)]

    def select(self, transaction: Transaction, where: str, *values: object) -> list[R]:
        sql = f"SELECT {', '.join(self._columns)} FROM {self.name} WHERE {where}"
        return [self._record(row) for row in query(transaction, sql, *values)]

    def insert(self, transaction: Transaction, record: R, *, replace: bool = False) -> bool:
        """False if the key is taken, and the row stays as it was."""
        names, marks = ", ".join(self._columns), ", ".join("?" * len(self._columns))
        updates = ", ".join(f"{name} = excluded.{name}" for name in self._columns)
        sql = f"INSERT INTO {self.name} ({names}) VALUES ({marks}) ON CONFLICT ({self._key}) " + (
            f"DO UPDATE SET {updates}" if replace else "DO NOTHING"
        )
        return bool(change(transaction, sql, *(getattr(record, name) for name in self._columns)))

    def _record(self, row: Sequence[Any]) -> R:
        values = dict(zip(self._columns, row, strict=True))
        values |= {name: msgspec.json.decode(values[name]) for name in self._nested}
        return msgspec.convert(values, self._kind, strict=False)


class Book:
    """One tenant's part of some tables. Each statement's first parameter is the tenant."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database, self.tenant = database, tenant

    async def _select(self, table: Table[R], where: str, *values: object) -> list[R]:
        return await self._database.run(
            self.tenant, lambda it: table.select(it, f"tenant = ? {where}", self.tenant, *values)
        )

    async def _one(self, table: Table[R], id: str) -> R | None:
        return next(iter(await self._select(table, "AND id = ?", id)), None)

    async def _query(self, sql: str, *values: object) -> list[Any]:
        return await self._database.run(
            self.tenant, lambda it: query(it, sql, self.tenant, *values)
        )

    async def _insert(self, table: Table[R], record: R, *, replace: bool = False) -> bool:
        return await self._database.run(
            self.tenant, lambda it: table.insert(it, record, replace=replace)
        )

    async def _delete(self, table: str, where: str, *values: object) -> int:
        sql = f"DELETE FROM {table} WHERE tenant = ? {where}"
        return await self._database.run(
            self.tenant, lambda it: change(it, sql, self.tenant, *values)
        )

    async def _update(
        self, table: str, changes: Mapping[str, object], where: str, *values: object
    ) -> int:
        sets = ", ".join(f"{name} = ?" for name in changes)
        sql = f"UPDATE {table} SET {sets} WHERE tenant = ? {where}"
        return await self._database.run(
            self.tenant, lambda it: change(it, sql, *changes.values(), self.tenant, *values)
        )
