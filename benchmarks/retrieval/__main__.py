"""`python -m benchmarks.retrieval quality` or `timings`. They download code bases and models."""

import asyncio
import json
import os
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.retrieval import bases, quality, timings

parser = ArgumentParser("python -m benchmarks.retrieval", description=__doc__)
parser.add_argument("what", choices=("quality", "timings", "table"))
parser.add_argument(
    "--work",
    type=Path,
    default=Path.home() / ".cache/abhed-benchmarks/retrieval",
    help="where code bases, vectors and results are kept between runs",
)
parser.add_argument("--bases", nargs="+", choices=bases.BASES, default=bases.BASES)
parser.add_argument("--systems", nargs="+", choices=quality.SYSTEMS, default=quality.SYSTEMS)
parser.add_argument("--part", choices=("tuning", "held"), help="only these queries")
arguments = parser.parse_args()
work = arguments.work.resolve()
(results := work / "results").mkdir(parents=True, exist_ok=True)
os.environ["ABHED_HOME"] = str(work / "home")

if arguments.what == "timings":
    measuring = timings.measure(bases.fetched("go", work), bases.models()["embedding"])
    for name, figure in asyncio.run(measuring).items():
        print(f"{name:<64} {figure:>12,.1f}")
    raise SystemExit
models = bases.models() if any(quality.SYSTEMS[it][1] for it in arguments.systems) else {}
found = []
for base in arguments.bases:
    rows = [it for it in quality.queries() if it["base"] == base]
    rows = [it for it in rows if arguments.part in (None, it["part"])]
    for system in arguments.systems:
        saved = results / f"{base}-{system}.json"
        if arguments.what == "quality":
            running = quality.run(system, bases.fetched(base, work), rows, models)
            saved.write_text(json.dumps(asyncio.run(running)))
        found += json.loads(saved.read_text())
print(quality.table(found))
