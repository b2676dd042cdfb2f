"""Turns text into rows for the terminal. It uses the terminal's own 16 colours, to suit any theme.

Outside text only ever goes in a `Text`, which has no markup, and leaves through `printable`.
"""

import os
from collections.abc import Iterable, Sequence
from io import StringIO

from rich.cells import cell_len
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from abhed.core.text import printable

CONSOLE = Console(file=StringIO(), markup=False, emoji=False, highlight=False)
"""Only lays text out. The screen does the writing."""


def coloured() -> bool:
    return not os.environ.get("NO_COLOR")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text).expandtabs(4), style, end="")


def joined(*parts: str | tuple[str, str] | Text) -> Text:
    """Each part is a string, a string with its style, or text that is styled already."""
    texts = (
        part if isinstance(part, Text) else plain(part) if isinstance(part, str) else plain(*part)
        for part in parts
    )
    return Text("", end="").join(texts)


def ansi(row: Text) -> str:
    colour, pieces = coloured(), []
    for text, style, _ in joined(row).render(CONSOLE):
        if style and not colour:
            style = style.without_color
        text = printable(text)
        pieces.append(style.render(text, color_system=ColorSystem.STANDARD) if style else text)
    return "".join(pieces)


def wrapped(text: Text, width: int, first: Text | str = "", rest: Text | None = None) -> list[Text]:
    """`first` opens the first row. The others open with `rest`, or hang under it."""
    first = joined(first)
    rest = plain(" " * first.cell_len) if rest is None else rest
    room = max(width - first.cell_len, 4)
    fits = "\n" not in text.plain and text.cell_len <= room
    rows = [text] if fits else list(text.wrap(CONSOLE, room, overflow="fold"))
    return [joined(rest if number else first, row) for number, row in enumerate(rows)]


def clipped(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis")
    return text


def columns(pairs: Iterable[tuple[str, str]], width: int, style: str = "cyan") -> list[Text]:
    """Names down the left, and their texts beside them, or under them where there is no room."""
    pairs = list(pairs)
    longest = max((cell_len(name) for name, _ in pairs), default=0)
    column = min(longest + 4, width // 2)
    rows = []
    for name, text in pairs:
        if (gap := column - 2 - cell_len(name)) >= 2:
            rows += wrapped(plain(text), width, joined("  ", (name, style), " " * gap))
        else:
            rows += wrapped(plain(name, style), width, "  ")
            rows += wrapped(plain(text), width, " " * column) if text else []
    return rows


def folded(rows: Sequence[Text], most: int, indent: str = "    ") -> list[Text]:
    if len(rows) <= most + 1:
        return list(rows)
    return [*rows[:most], plain(f"{indent}… {len(rows) - most:,} more lines (ctrl+o)", "dim")]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    value, unit = (number / 1e3, "k") if number < 999_500 else (number / 1e6, "M")
    return f"{value:.{1 if value < 10 else 0}f}{unit}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def homely(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return f"~{path[len(home) :]}" if home and f"{path}/".startswith(f"{home}/") else path
