"""Reads from the log which tiers answered, and whether the agent then used their hits."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from abhed.core.entry import Entry
from abhed.core.events import Action, Observation, Prompt, Reply, Searched, Started
from abhed.core.text import estimate_tokens

_TURNS = 3
"""A file that is opened later than this owes nothing to the search."""


@dataclass
class Tally:
    shape: str
    tier: int | None
    searches: int = 0
    used: int = 0
    """Searches after which a hit's file was read, changed, or named in a command or an answer."""
    first_used: int = 0
    """Those in which that was the first hit's."""
    tokens: int = 0


def tallied(sessions: Iterable[list[Entry]]) -> list[Tally]:
    tallies: dict[tuple[str, int | None], Tally] = {}
    for entries in sessions:
        folder = ""
        for at, entry in enumerate(entries):
            event = entry.event
            if isinstance(event, Started):
                folder = event.setup.folder
            if isinstance(event, Observation) and (found := event.facts.search):
                key = found.shape, found.tier
                tally = tallies.setdefault(key, Tally(*key))
                used = _used(found, entries[at + 1 : at + 200], folder)
                tally.searches += 1
                tally.used += used is not None
                tally.first_used += used == 0
                tally.tokens += estimate_tokens(len(event.output.encode()))
    return sorted(tallies.values(), key=lambda it: (it.shape, it.tier is None, it.tier))


def _used(found: Searched, later: list[Entry], folder: str) -> int | None:
    """The place of the first file to be used, among the hits."""
    turns = 0
    for event in (entry.event for entry in later):
        turns += isinstance(event, Reply)
        if turns > _TURNS or (isinstance(event, Prompt) and not event.steer):
            break
        named: Iterable[str] = ()
        if isinstance(event, Observation):
            named = (*event.facts.seen, *event.facts.changed)
        elif isinstance(event, Action) and event.tool != "search":
            text = f"{event.arguments.get('path', '')} {event.arguments.get('command', '')}"
            named = [str(event.arguments.get("path", "")), *re.findall(r"[\w./@+-]+", text)]
        elif isinstance(event, Reply) and not event.calls:
            named = [word.rstrip(".") for word in re.findall(r"[\w./@+-]+", event.text)]
        paths = {os.path.normpath(os.path.join(folder, name)) for name in named}
        # The calls that were made alongside the search cannot have come from it.
        if turns and (places := [at for at, path in enumerate(found.paths) if path in paths]):
            return places[0]
    return None
