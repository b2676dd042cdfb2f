"""BM25 in tantivy, and vectors in SQLite, searched with numpy."""

import asyncio
import sqlite3
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import tantivy
from numpy.typing import NDArray
from tantivy import Filter, Occur, Query

from abhed.core.home import private_folder
from abhed.retrieval.chunks import Document
from abhed.retrieval.stores.kinds import BOOSTS, TIE, Matrix
from abhed.retrieval.words import Term

_HEAP = 48_000_000


class TantivyWords:
    def __init__(self, folder: Path) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_integer_field("key", fast=True)
        builder.add_text_field("file", tokenizer_name="raw", index_option="basic")
        for name in BOOSTS:
            builder.add_text_field(name, tokenizer_name="words", index_option="freq")
        self._schema = builder.build()
        self._analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
            .filter(Filter.remove_long(64))
            .filter(Filter.lowercase())
            .filter(Filter.stemmer("english"))
            .build()
        )
        self._index = tantivy.Index(self._schema, str(private_folder(folder)))
        self._index.register_tokenizer("words", self._analyzer)
        self._index.config_reader("manual")

    async def count(self) -> int:
        """It also picks up what other processes have written."""
        self._index.reload()
        return self._index.searcher().num_docs

    async def replace(self, files: Collection[str], documents: Sequence[Document]) -> None:
        await asyncio.to_thread(self._write, files, documents)

    async def clear(self) -> None:
        await asyncio.to_thread(self._write, None, [])

    def _write(self, files: Collection[str] | None, documents: Sequence[Document]) -> None:
        writer = self._index.writer(_HEAP, 1)
        if files is None:
            writer.delete_all_documents()
        for file in files or ():
            writer.delete_documents_by_term("file", file)
        for key, file, fields in documents:
            added = tantivy.Document(file=file, **fields)
            added.add_integer("key", key)
            writer.add_document(added)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()

    async def search(self, terms: Sequence[Term], limit: int) -> dict[int, float]:
        def anywhere(word: str, weight: float) -> Query:
            fields = [
                Query.boost_query(
                    Query.term_query(self._schema, field, token, "freq"), boost * weight
                )
                for token in self._analyzer.analyze(word)
                for field, boost in BOOSTS.items()
            ]
            return Query.disjunction_max_query(fields, TIE)

        clauses = [
            (Occur.Should, Query.disjunction_max_query([anywhere(*it) for it in term.items()]))
            for term in terms
        ]
        searcher = self._index.searcher()
        hits = searcher.search(Query.boolean_query(clauses), limit, count=False).hits
        keys = searcher.fast_field_values("key", [address for _, address in hits])
        return {int(key or 0): score for key, (score, _) in zip(keys, hits, strict=True)}

    async def close(self) -> None:
        pass


class NumpyVectors:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=30)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors"
            " (place INTEGER PRIMARY KEY AUTOINCREMENT, key INTEGER UNIQUE, vector BLOB)"
        )
        self._blocks: list[tuple[NDArray[np.int64], Matrix]] = []
        self._loaded = 0

    async def keys(self) -> set[int]:
        return {key for (key,) in self._database.execute("SELECT key FROM vectors")}

    async def add(self, keys: Sequence[int], vectors: Matrix) -> None:
        rows = zip(keys, (row.tobytes() for row in vectors.astype("<f2")), strict=True)
        with self._database as database:
            database.executemany("INSERT OR IGNORE INTO vectors (key, vector) VALUES (?, ?)", rows)

    async def remove(self, keys: Collection[int]) -> None:
        with self._database as database:
            database.executemany("DELETE FROM vectors WHERE key = ?", ([key] for key in keys))
        for known, _ in self._blocks:
            known[np.isin(known, np.fromiter(keys, np.int64))] = -1

    async def nearest(self, vector: Matrix, limit: int, also: Collection[int]) -> dict[int, float]:
        self._load()
        if not self._blocks:
            return {}
        keys = np.concatenate([known for known, _ in self._blocks])
        scores = np.concatenate([matrix @ vector for _, matrix in self._blocks])
        scores[keys < 0] = -np.inf
        wanted = np.isin(keys, np.fromiter(also, np.int64))
        wanted[np.argpartition(-scores, min(limit, len(keys)) - 1)[:limit]] = True
        wanted &= keys >= 0
        return dict(zip(keys[wanted].tolist(), scores[wanted].tolist(), strict=True))

    def _load(self) -> None:
        """New rows become a block of their own, so that an edit never copies the whole matrix."""
        cursor = self._database.execute("SELECT * FROM vectors WHERE place > ?", [self._loaded])
        while rows := cursor.fetchmany(8192):
            places, keys, blobs = zip(*rows, strict=True)
            matrix = np.frombuffer(b"".join(blobs), "<f2").reshape(len(rows), -1)
            self._blocks.append((np.array(keys, np.int64), matrix.astype(np.float32)))
            self._loaded = places[-1]

    async def close(self) -> None:
        self._database.close()
