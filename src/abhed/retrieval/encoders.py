"""Embeds and reranks with the model that the settings name, at an endpoint or in a folder."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from abhed.core.settings.schema import Config
from abhed.inference import vectors
from abhed.inference.router import Router
from abhed.retrieval.hits import Unavailable
from abhed.retrieval.stores.kinds import Matrix

if TYPE_CHECKING:
    from abhed.retrieval.folder_model import FolderModel

_SECONDS = 120


class Encoder:
    def __init__(self, name: str, config: Config, router: Router) -> None:
        self._config, self._router = config, router
        self._in_folder = name.startswith(("/", "~", ".")) or ":" not in name
        self.name = (
            os.path.realpath(os.path.join(config.folder, os.path.expanduser(name)))
            if self._in_folder
            else name
        )
        self._model: FolderModel | None = None
        self._loading = asyncio.Lock()

    async def embed(self, texts: Sequence[str]) -> Matrix:
        """A row of length 1 for each text."""
        async with self._explained():
            if self._in_folder:
                rows = await asyncio.to_thread((await self._loaded()).embed, texts)
            else:
                served = await self._router.served(self.name)
                rows = np.array(await vectors.embed(served, texts), np.float32)
            scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
        return scaled

    async def rerank(self, query: str, documents: Sequence[str]) -> list[float]:
        async with self._explained():
            if self._in_folder:
                return await asyncio.to_thread((await self._loaded()).rerank, query, documents)
            return await vectors.rerank(await self._router.served(self.name), query, documents)

    async def _loaded(self) -> "FolderModel":
        def load() -> "FolderModel":
            from abhed.retrieval.folder_model import FolderModel

            return FolderModel(Path(self.name), self._config.settings.retrieval.threads)

        async with self._loading:
            if self._model is None:
                self._config.require_model(f"local:{self.name}")
                self._model = await asyncio.to_thread(load)
            return self._model

    @asynccontextmanager
    async def _explained(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_SECONDS):
                yield
        except Exception as error:
            # The tokenizer and the runtime raise bare Exceptions, for a missing or damaged file.
            cause = str(error).rstrip(".") or f"no answer within {_SECONDS} s"
            raise Unavailable(f"Cannot use the model {self.name}: {cause}.") from None
