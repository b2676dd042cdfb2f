"""Recall@5, MRR, latency and tokens for each tier, for the router and for ripgrep.

A model wrote the queries in queries.tsv and labelled their answers, before there was any ranking to
tune. An answer is a file for a question or an outline, and a file and line for the rest. Recall@5
is the share of queries with an answer among the first five hits. MRR looks at the first ten.
"""

import csv
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from abhed.core.text import estimate_tokens
from abhed.retrieval.hits import Hit, rendered
from benchmarks.retrieval.baseline import ripgrep
from benchmarks.retrieval.searchers import searching

SYSTEMS = {
    "ripgrep": ((), ()),
    "tier0": ((0,), ()),
    "tier1": ((1,), ()),
    "tier2-bm25": ((2,), ()),
    "tier2-vectors": ((2,), ("embedding",)),
    "tier2-rerank": ((2,), ("embedding", "rerank")),
    "router-bm25": ((), ()),
    "router-vectors": ((), ("embedding",)),
    "router-rerank": ((), ("embedding", "rerank")),
}
"""The tiers that each is held to, and the models that it has."""


def queries() -> list[dict[str, str]]:
    with open(Path(__file__).with_name("queries.tsv"), newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def rank_of(hits: list[Hit], answers: str) -> int | None:
    right = set(answers.split())
    places = (n for n, it in enumerate(hits[:10], 1) if {it.path, f"{it.path}:{it.line}"} & right)
    return next(places, None)


async def run(
    system: str, folder: Path, rows: list[dict[str, str]], models: dict[str, str]
) -> list[dict]:
    tiers, wanted = SYSTEMS[system]
    results = []
    async with searching(folder, **{name: models[name] for name in wanted}) as searcher:
        await (await searcher.indexed()).build()
        await searcher.search("warm the models up")
        for row in rows:
            start = time.perf_counter()
            if system == "ripgrep":
                hits = ripgrep(folder, row["query"], 10)
            else:
                hits = (await searcher.search(row["query"], tiers=tiers)).hits
            seconds, size = time.perf_counter() - start, len(rendered(hits).encode())
            figures = {"rank": rank_of(hits, row["answers"]), "tokens": estimate_tokens(size)}
            results.append(row | figures | {"system": system, "seconds": seconds})
    return results


def table(results: list[dict]) -> str:
    groups = defaultdict(list)
    for each in results:
        parts = [each["part"], "all", *[each["base"]] * (each["shape"] == "language")]
        for part in parts:
            groups[each["shape"], part, [*SYSTEMS].index(each["system"])].append(each)
    rows = ["| Shape | Part | System | Queries | Recall@5 | MRR | Median ms | Mean tokens |"]
    rows.append("|---" * 8 + "|")
    for (shape, part, _), group in sorted(groups.items()):
        recall = fmean((it["rank"] or 99) <= 5 for it in group)
        mrr = fmean(1 / it["rank"] if it["rank"] else 0 for it in group)
        ms, tokens = median(it["seconds"] for it in group) * 1000, [it["tokens"] for it in group]
        rows.append(
            f"| {shape} | {part} | {group[0]['system']} | {len(group)} | {recall:.2f} | {mrr:.2f} "
            f"| {ms:.0f} | {fmean(tokens):.0f} |"
        )
    ranks = {(it["system"], it["query"]): it["rank"] or 99 for it in results}
    names = {it["query"] for it in results if it["shape"] == "identifier"}
    pairs = [(ranks.get(("router-bm25", it)), ranks.get(("ripgrep", it))) for it in names]
    if compared := [ours > theirs for ours, theirs in pairs if ours and theirs]:
        rows.append(f"\nIdentifiers ranked worse than by ripgrep: {sum(compared)}/{len(compared)}")
    return "\n".join(rows)
