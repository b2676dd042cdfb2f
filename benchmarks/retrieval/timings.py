"""How long the index takes to build, update and ask, on over a million lines."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import numpy as np

from abhed.retrieval.searcher import Searcher
from abhed.retrieval.stores.embedded import NumpyVectors
from benchmarks.retrieval.quality import queries
from benchmarks.retrieval.searchers import searching

_EDITED = "net/url/url.go"


async def measure(folder: Path, embedding: str) -> dict[str, float]:
    sources = (path for path in folder.rglob("*.go") if path.is_file())
    figures = {"lines of Go": float(sum(path.read_bytes().count(b"\n") for path in sources))}
    with tempfile.TemporaryDirectory() as home:
        os.environ["ABHED_HOME"] = home
        start = time.perf_counter()
        argv = [sys.executable, "-m", "abhed", "index"]
        subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        figures["symbols and BM25, s"] = time.perf_counter() - start
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        figures["symbols and BM25, CPU s"] = used.ru_utime + used.ru_stime
        figures["symbols and BM25, peak MB"] = used.ru_maxrss / 1024
        sizes = (path.stat().st_size for path in Path(home).rglob("*") if path.is_file())
        figures["index on disk, MB"] = sum(sizes) / 2**20
        async with searching(folder) as searcher:
            indexed = await searcher.indexed()
            await indexed.build()
            for shape in ("identifier", "structure", "language"):
                figures |= await _queries(searcher, shape, shape)
            path, times = folder / _EDITED, []
            original = path.read_bytes()
            try:
                for number in range(15):
                    path.write_bytes(original + b"func added%d() {}\n" % number)
                    start = time.perf_counter()
                    await indexed.build()
                    times.append(time.perf_counter() - start)
            finally:
                path.write_bytes(original)
            figures["one-file update, median ms"] = median(times) * 1000
        async with searching(folder, embedding=embedding) as searcher:
            await _stand_in_vectors(searcher)
            figures |= await _queries(searcher, "language", "language with vectors")
    return figures


async def _stand_in_vectors(searcher: Searcher) -> None:
    """An exact search costs the same whatever the vectors are, and real ones take minutes."""
    indexed = await searcher.indexed()
    async with indexed.index.locked():
        await indexed.index.update()
    store = await indexed.embedding.survey()
    assert isinstance(store, NumpyVectors)
    keys = [*indexed.embedding.pending]
    await store.add(keys, np.random.default_rng(0).normal(0, 384**-0.5, (len(keys), 384)))
    indexed.embedding.pending.clear()


async def _queries(searcher: Searcher, shape: str, name: str) -> dict[str, float]:
    asked = [it["query"] for it in queries() if (it["base"], it["shape"]) == ("go", shape)]
    times = []
    for query in [asked[0], *asked, *asked]:
        start = time.perf_counter()
        await searcher.search(query)
        times.append((time.perf_counter() - start) * 1000)
    return {
        f"warm query, {name}, median ms": median(times[1:]),
        f"warm query, {name}, 90th percentile ms": quantiles(times[1:], n=10)[-1],
    }
