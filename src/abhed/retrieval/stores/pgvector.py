"""Vectors in Postgres. Every statement names the tenant, and the search is exact."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Any, LiteralString

import psycopg

from abhed.core.text import one_line
from abhed.retrieval.hits import Unavailable
from abhed.retrieval.stores.kinds import Matrix

_SCHEMA = """
SELECT pg_advisory_xact_lock(hashtext('abhed_vectors_1'));
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE IF NOT EXISTS abhed_vectors_1 (
    tenant text, space text, key bigint, embedding halfvec NOT NULL,
    PRIMARY KEY (tenant, space, key)
)
"""
_OURS = "abhed_vectors_1 WHERE tenant = %(tenant)s AND space = %(space)s"


class PostgresVectors:
    def __init__(self, address: str, tenant: str, space: str) -> None:
        self._address, self._share = address, {"tenant": tenant, "space": space}
        self._connection: psycopg.AsyncConnection | None = None
        self._connecting = asyncio.Lock()

    async def keys(self) -> set[int]:
        return {key for (key,) in await self._run(f"SELECT key FROM {_OURS}")}

    async def add(self, keys: Sequence[int], vectors: Matrix) -> None:
        await self._run(
            "INSERT INTO abhed_vectors_1 SELECT %(tenant)s, %(space)s, * FROM"
            " unnest(%(keys)s::bigint[], %(vectors)s::text[]::halfvec[]) ON CONFLICT DO NOTHING",
            keys=list(keys),
            vectors=[str(row) for row in vectors.tolist()],
        )

    async def remove(self, keys: Collection[int]) -> None:
        await self._run(f"DELETE FROM {_OURS} AND key = ANY(%(keys)s::bigint[])", keys=list(keys))

    async def nearest(self, vector: Matrix, limit: int, also: Collection[int]) -> dict[int, float]:
        scored = f"SELECT key, -(embedding <#> %(vector)s::halfvec) AS cosine FROM {_OURS}"
        rows = await self._run(
            f"({scored} ORDER BY cosine DESC LIMIT %(limit)s)"
            f" UNION ({scored} AND key = ANY(%(also)s::bigint[]))",
            vector=str(vector.tolist()),
            limit=limit,
            also=list(also),
        )
        return dict(rows)

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _run(self, statement: LiteralString, **values: object) -> list[Any]:
        try:
            cursor = await (await self._connected()).execute(statement, self._share | values)
            return await cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise Unavailable(f"Postgres failed: {one_line(str(error), 300)}") from None

    async def _connected(self) -> psycopg.AsyncConnection:
        async with self._connecting:
            if self._connection is None or self._connection.closed:
                connection = await psycopg.AsyncConnection.connect(
                    self._address, autocommit=True, connect_timeout=10
                )
                try:
                    # A role that may not create tables can still use one that an admin has made.
                    found = await connection.execute("SELECT to_regclass('abhed_vectors_1')")
                    if await found.fetchone() == (None,):
                        await connection.execute(_SCHEMA)
                except BaseException:
                    await connection.close()
                    raise
                self._connection = connection
            return self._connection
