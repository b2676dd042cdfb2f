"""Writes the table of all settings: `python -m abhed.core.settings.reference docs/settings.md`."""

import ast
import inspect
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct

from abhed.core.settings.managed import ManagedSettings
from abhed.core.settings.problems import in_words, keys_of

MARKER = "<!-- The rest of this page is generated. -->\n"


def _docstrings(section: type[Struct]) -> Iterator[tuple[str, str]]:
    for ancestor in section.__mro__:
        if ancestor.__module__.startswith("abhed."):
            (definition,) = ast.parse(inspect.getsource(ancestor)).body
            for field, after in pairwise(ast.iter_child_nodes(definition)):
                match field, after:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        yield name, " ".join(text.split())


def table() -> str:
    rows: dict[str, str] = {}
    for key, section, field in keys_of(ManagedSettings):
        empty = field.default in (msgspec.NODEFAULT, None, (), "") and field.default is not False
        default = "" if empty else f"`{msgspec.json.encode(field.default).decode()}`"
        meaning = dict(_docstrings(section)).get(field.name, "").replace("|", "\\|")
        if key.startswith("hooks."):
            key = f"hooks.EVENT[].{field.name}"
        rows[key] = f"| `{key}` | {in_words(field.type)} | {default} | {meaning} |\n"
    return "| Setting | Type | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows.values())


def regenerated(page: str) -> str:
    return f"{page.partition(MARKER)[0]}{MARKER}\n{table()}"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
