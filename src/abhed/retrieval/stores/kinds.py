"""What every back end offers. Each instance is one tenant's share of one index."""

from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from abhed.retrieval.chunks import Document
from abhed.retrieval.words import Term

Matrix = NDArray[np.float32]
BOOSTS = {"title": 1.0, "path": 0.8, "prose": 0.8, "body": 1.0}
TIE = 0.4
"""What a word earns in each field beyond its best one."""


class Words(Protocol):
    async def count(self) -> int: ...

    async def replace(self, files: Collection[str], documents: Sequence[Document]) -> None:
        """Remove all that these files had, and add the documents. Durable when it returns."""

    async def search(self, terms: Sequence[Term], limit: int) -> dict[int, float]:
        """The best keys by BM25, best first."""

    async def clear(self) -> None: ...

    async def close(self) -> None: ...


class Vectors(Protocol):
    async def keys(self) -> set[int]: ...

    async def add(self, keys: Sequence[int], vectors: Matrix) -> None:
        """The vectors have length 1. A key that is there already is left as it is."""

    async def remove(self, keys: Collection[int]) -> None: ...

    async def nearest(self, vector: Matrix, limit: int, also: Collection[int]) -> dict[int, float]:
        """Cosines for the nearest keys, and for those of `also` that have vectors."""

    async def close(self) -> None: ...
