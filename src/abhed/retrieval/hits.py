"""What a search returns."""

from itertools import groupby

from msgspec import Struct

from abhed.core.errors import AbhedError
from abhed.core.text import one_line

WIDTH = 140
INSTALL = "Install Abhed with its `index` extra"


class Unavailable(AbhedError):
    """A tier, or a part of one, cannot answer now. The search goes on without it."""


class Hit(Struct, frozen=True, omit_defaults=True):
    path: str
    """Relative to the workspace, or absolute for a file outside it."""
    line: int
    tier: int
    text: str
    within: str = ""
    """The symbol or heading that holds the line."""


class Answer(Struct, frozen=True):
    shape: str
    hits: list[Hit]
    notes: list[str]
    """What was missing or broken on the way. Never text from the workspace."""
    more: int = 0
    """How many hits were left off."""

    @property
    def tier(self) -> int | None:
        return self.hits[0].tier if self.hits else None


def hit_at(path: str, lines: list[str], line: int, tier: int, within: str = "") -> Hit:
    text = lines[line - 1] if 0 < line <= len(lines) else ""
    return Hit(path, line, tier, one_line(text, WIDTH), within)


def rendered(hits: list[Hit]) -> str:
    """One hit a line. A run of hits in one file names the file once."""
    rows = []
    for path, run in groupby(hits, key=lambda hit: hit.path):
        for position, hit in enumerate(run):
            within = f" [{hit.within}]" if hit.within and hit.within not in hit.text else ""
            rows.append(f"{'  ' if position else path}:{hit.line}{within} {hit.text}".rstrip())
    return "\n".join(rows)
