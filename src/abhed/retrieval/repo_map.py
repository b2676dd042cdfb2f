"""The symbols that matter most in a repository: PageRank over who mentions whose names."""

import math
import os
from collections import defaultdict

import numpy as np

from abhed.core.text import BYTES_PER_TOKEN
from abhed.retrieval.hits import Hit, rendered
from abhed.retrieval.index import Index
from abhed.retrieval.sources import standing
from abhed.retrieval.symbols import MARKS
from abhed.retrieval.words import split

_DAMPING, _ROUNDS = 0.85, 25
_MOST_DEFINERS, _PER_FILE = 8, 6
_Landmark = tuple[str, str, str, int]


async def repo_map(index: Index, folder: str, tokens: int) -> list[Hit]:
    """Files by rank, each with its best symbols in the file's order."""
    landmarks = index.catalog.landmarks()
    weights = _weights(landmarks, dict(index.catalog.mentions()))
    prefix = f"{folder}/" if folder else ""
    chosen: dict[str, int] = defaultdict(int)
    places = []
    for at in sorted(range(len(landmarks)), key=lambda at: -weights[at]):
        path, _, _, line = landmarks[at]
        if path.startswith(prefix) and chosen[path] < _PER_FILE:
            chosen[path] += 1
            places.append((path, line, ""))
        if len(places) > tokens // 4:
            break
    hits, named, room = [], set(), tokens * BYTES_PER_TOKEN
    for hit in await index.sources.hits([*dict.fromkeys(places)], 1):
        room -= len(rendered([hit]).encode()) + 3 - len(hit.path) * (hit.path in named)
        if room < 0:
            break
        hits.append(hit)
        named.add(hit.path)
    order = {path: place for place, path in enumerate(dict.fromkeys(hit.path for hit in hits))}
    return sorted(hits, key=lambda hit: (order[hit.path], hit.line))


def _weights(landmarks: list[_Landmark], mentions: dict[str, dict[str, list[int]]]) -> list[float]:
    if not landmarks:
        return []
    files = {path: number for number, path in enumerate(mentions)}
    folders = {path: os.path.dirname(path) for path in files}
    definers: dict[str, list[int]] = defaultdict(list)
    for at, (path, name, _, _) in enumerate(landmarks):
        if standing(path) > 0.7:
            definers[name].append(at)
    # `len` or `get` is seldom the repository's own `len` or `get`, unless it is defined next door.
    telling = {
        name: 1 if sum(map(str.isalpha, split(name))) > 1 else 0.3 if name[:1].isupper() else 0.003
        for name in definers
    }
    edges = [(0, 0, 0.0)]
    for path, names in mentions.items():
        for key, lines in names.items():
            if len(found := definers.get(key[1:], [])) > _MOST_DEFINERS:
                continue
            near = [at for at in found if folders[landmarks[at][0]] == folders[path]]
            found = [at for at in near if landmarks[at][0] == path] or near or found
            for at in found:
                home, name, owner, _ = landmarks[at]
                # Nor does a method's name say whose method is called.
                trust = max(telling[name], 0.1 * bool(near)) * (0.2 if owner else 1)
                if home != path and not (owner and key[0] != MARKS["call"]):
                    edges.append((files[path], at, trust * math.sqrt(len(lines)) / len(found)))
    source, target, weight = (np.array(column) for column in zip(*edges, strict=True))
    homes = np.array([files[path] for path, *_ in landmarks])
    share = weight / (np.bincount(source, weight, len(files))[source] + 1)
    rank = base = np.array([standing(path) ** 3 for path in files])
    for _ in range(_ROUNDS):
        flow = np.bincount(target, rank[source] * share, len(landmarks))
        rank = (1 - _DAMPING) * base + _DAMPING * np.bincount(homes, flow, len(files))
    outer = np.array([1 if not owner else 0.1 for _, _, owner, _ in landmarks])
    return list(flow + 1e-3 * rank[homes] * outer)
