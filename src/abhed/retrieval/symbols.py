"""Finds what a file defines and what it mentions, with tree-sitter."""

import re
import time
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import NamedTuple

import tree_sitter
from tree_sitter import Node, Parser, Query, QueryCursor, Tree

from abhed.retrieval.languages import Language, language_of

MARKS = {"call": "(", "base": ":", "use": "#"}
"""What goes before a name in `Parsed.mentions`."""
_SECONDS, _DEPTH = 2, 120


class Symbol(NamedTuple):
    name: str
    kind: str
    """function, prototype, type, extension, module, value or heading."""
    owner: str
    line: int
    """Of the name."""
    start: int
    end: int

    @property
    def title(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


class Parsed(NamedTuple):
    symbols: list[Symbol]
    """In the file's order, each before those that it holds."""
    mentions: dict[str, list[int]]


@cache
def _compiled(language: Language) -> tuple[tree_sitter.Language, Query]:
    module, _, function = language.grammar.partition(":")
    grammar = tree_sitter.Language(getattr(import_module(f"tree_sitter_{module}"), function)())
    return grammar, Query(grammar, language.query)


def _tree(language: Language, content: bytes) -> Tree:
    # Recovery from errors can be quadratic. At the deadline the parser is told that the file ends.
    deadline = time.thread_time() + _SECONDS

    def read(offset: int, point: object) -> bytes:
        return content[offset : offset + 4096] if time.thread_time() < deadline else b""

    return Parser(_compiled(language)[0]).parse(read)


def parse(path: str, content: bytes) -> Parsed:
    if (language := language_of(path)) is None:
        return Parsed([], {})

    def text(node: Node) -> str:
        return content[node.start_byte : node.end_byte][:200].decode(errors="replace")

    cursor = QueryCursor(_compiled(language)[1])
    cursor.set_max_start_depth(_DEPTH)
    mentions: dict[str, list[int]] = {}
    found: dict[int, tuple[Node, Symbol]] = {}
    for _, captured in cursor.matches(_tree(language, content).root_node):
        if "name" not in captured:
            for kind, (node, *_) in captured.items():
                key = MARKS[kind] + text(node).rpartition("::")[2]
                mentions.setdefault(key, []).append(node.start_point[0] + 1)
            continue
        name, receiver = captured.pop("name")[0], captured.pop("owner", None)
        kind, (node, *_) = captured.popitem()
        if kind == "declarator":
            kind, node = _declared(node)
        *owners, word = text(name).split("::")
        owner = text(receiver[0]) if receiver else "".join(owners[-1:])
        if word.startswith("(") or (kind == "value" and name.start_byte in found):
            continue
        symbol = Symbol(
            word.strip("[]"),
            kind,
            re.split(r"[\[<]", owner)[0].lstrip("*"),
            name.start_point[0] + 1,
            node.start_point[0] + 1,
            node.end_point[0] + bool(node.end_point[1]),
        )
        if kind != "value" or "= require(" not in text(node):
            found[name.start_byte] = node, symbol
    return Parsed(_nested(found.values()), mentions)


def _declared(node: Node) -> tuple[str, Node]:
    """Climbs from a C function's declarator to its definition or its prototype."""
    while node.type.endswith("declarator") and node.parent:
        node = node.parent
    return "function" if node.type == "function_definition" else "prototype", node


def _nested(found: Iterable[tuple[Node, Symbol]]) -> list[Symbol]:
    """Gives each symbol its owner, and drops the variables that are local to a function."""
    symbols = []
    around: list[tuple[int, Symbol]] = []
    for node, symbol in sorted(found, key=lambda it: (it[0].start_byte, -it[0].end_byte)):
        while around and around[-1][0] <= node.start_byte:
            around.pop()
        if around and not symbol.owner:
            outer = around[-1][1]
            if outer.kind == "function" and symbol.kind in ("value", "prototype"):
                continue
            symbol = symbol._replace(owner=outer.name)
        symbols.append(symbol)
        if symbol.kind != "value":
            around.append((node.end_byte, symbol))
    return symbols


def holder(symbols: list[Symbol], line: int) -> Symbol | None:
    """The innermost symbol that holds a line."""
    return next((each for each in reversed(symbols) if each.start <= line <= each.end), None)


def code_lines(path: str, content: bytes, name: str) -> list[int]:
    """The lines on which a name is a token of the code, and not part of a comment or a string."""
    if (language := language_of(path)) is None:
        return []
    root, lines = _tree(language, content).root_node, []
    for found in re.finditer(re.escape(name.encode()), content):
        node = root.descendant_for_byte_range(*found.span())
        if node and node.byte_range == found.span() and "string" not in node.type:
            lines.append(node.start_point[0] + 1)
    return [*dict.fromkeys(lines)]
