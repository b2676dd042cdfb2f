"""Markdown as it streams. Each finished line is drawn once, so a long reply costs no more a line.

Block structure is read line by line, because a parser wants the whole document. Only a table waits.
"""

import re
from functools import cache

from markdown_it import MarkdownIt
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import (
    Comment,
    Generic,
    Keyword,
    Name,
    Number,
    String,
    _TokenType,
    is_token_subtype,
)
from pygments.util import ClassNotFound
from rich import box
from rich.table import Table
from rich.text import Text

from abhed.access.terminal.paint import CONSOLE, joined, plain, wrapped

LONGEST_LINE, LONGEST_TABLE, _CODE_CONTEXT = 4000, 200, 60

_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline blue"}
_CODE_STYLES = {
    Comment: "dim",
    Keyword: "magenta",
    String: "green",
    Number: "cyan",
    Name.Tag: "magenta",
    Name.Function: "bold",
    Name.Class: "bold",
    Generic.Inserted: "green",
    Generic.Deleted: "red",
}
_FENCE = r"( *)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)"
_ITEM = r"( *)([-*+]|\d{1,9}[.)]) +(\[[ xX]\] )?(.*)"
_TABLE_RULE = r"\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?\s*"


@cache
def _parser() -> MarkdownIt:
    # Without `html`, `List<String>` stays as it was written.
    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")


@cache
def _style_of(kind: _TokenType) -> str:
    return next((style for of, style in _CODE_STYLES.items() if is_token_subtype(kind, of)), "")


def inline(source: str, style: str = "") -> Text:
    if not re.search(r"[`*_~\[<\\&]", source):
        return plain(source, style)
    text, styles, link = plain("", style), [], ""
    for token in _parser().parseInline(source)[0].children or ():
        if token.nesting > 0:
            styles.append(_STYLES[token.type.removesuffix("_open")])
            link = str(token.attrs.get("href", link)) if token.markup != "autolink" else ""
        elif token.nesting < 0:
            styles.pop()
            if token.type == "link_close" and link and not text.plain.endswith(link):
                text.append_text(plain(f" ({link})", "dim"))
        elif token.type == "image":
            text.append_text(plain(f"{token.content} ({token.attrs['src']})", "dim"))
        else:
            code = ["cyan"] if token.type == "code_inline" else []
            text.append_text(plain(token.content, " ".join(styles + code)))
    return text


class _Code:
    def __init__(self, indent: int, fence: str, language: str) -> None:
        self.indent, self.fence = indent, fence
        self._open: list[str] = []
        """The lines of a string or comment that has not ended yet."""
        self._lexer: Lexer | None
        try:
            self._lexer = get_lexer_by_name(language.lower())
        except ClassNotFound:
            self._lexer = None

    def ends_at(self, line: str) -> bool:
        mark = line.strip()
        near = len(line) - len(line.lstrip()) < self.indent + 4
        return near and mark.startswith(self.fence) and not mark.strip(self.fence[0])

    def row(self, line: str, *, keep: bool) -> Text:
        line = plain(line).plain
        line = line[min(self.indent, len(line) - len(line.lstrip(" "))) :]
        if self._lexer is None or len(line) > 1000:
            return plain(line)
        before, text, inside = "".join(self._open), plain(""), False
        for _, kind, value in self._lexer.get_tokens_unprocessed(f"{before}{line}\n"):
            text.append(value, _style_of(kind))
            inside = is_token_subtype(kind, String) or kind is Comment.Multiline
        if keep:
            kept = self._open[:_CODE_CONTEXT]
            self._open = [*kept, f"{line}\n"] if inside else []
        return text[len(before) : len(before) + len(line)] if line else plain("")


class Markdown:
    def __init__(self, mark: str = "● ") -> None:
        self._mark = mark
        """Opens the first row."""
        self._line = ""
        self._code: _Code | None = None
        self._table: list[str] = []
        self._gap = False
        self._started = False

    def feed(self, text: str, width: int) -> list[Text]:
        """The rows that this text finishes."""
        *lines, self._line = (self._line + text).split("\n")
        while len(self._line) > LONGEST_LINE:
            cut = self._line.rfind(" ", 1, LONGEST_LINE) + 1 or LONGEST_LINE
            lines.append(self._line[:cut])
            self._line = self._line[cut:]
        return [row for line in lines for row in self._take(line.removesuffix("\r"), width)]

    def finish(self, width: int) -> list[Text]:
        rows = self.feed("\n", width) if self._line else []
        return rows + self._placed(self._drawn_table(width))

    def unfinished(self, width: int, room: int) -> list[Text]:
        """What has come and may still change."""
        rows = [plain(line, "dim") for line in self._table[-room:]]
        if self._code and self._line.strip(" `~"):
            rows.append(joined("  ", self._code.row(self._line, keep=False)))
        elif self._line.strip(" `~#-*"):
            rows += _prose(self._line, width - 2)
        return self._placed(rows, keep=False)

    def _take(self, line: str, width: int) -> list[Text]:
        if self._code:
            if self._code.ends_at(line):
                self._code = None
                return []
            # The terminal wraps long lines of code itself, so that they can be copied whole.
            return self._placed([joined("  ", self._code.row(line, keep=True))])
        in_table = line.lstrip().startswith("|")
        ended = not in_table or len(self._table) >= LONGEST_TABLE
        rows = self._placed(self._drawn_table(width)) if ended else []
        if in_table:
            self._table.append(line)
        elif fence := re.match(_FENCE, line):
            self._code = _Code(len(fence[1]), fence[2], fence[3])
        elif not line.strip():
            self._gap = True
        else:
            rows += self._placed(_prose(line, width - 2))
        return rows

    def _placed(self, rows: list[Text], *, keep: bool = True) -> list[Text]:
        if not rows:
            return []
        opening = [Text()] if self._gap or not self._started else []
        first = "  " if self._started else self._mark
        if keep:
            self._started, self._gap = True, False
        return opening + [joined("  " if at else first, row) for at, row in enumerate(rows)]

    def _drawn_table(self, width: int) -> list[Text]:
        lines, self._table = self._table, []
        if len(lines) < 2 or not re.fullmatch(_TABLE_RULE, lines[1]):
            return [row for line in lines for row in _prose(line, width - 2)]
        heads, rule, *body = (
            [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]
            for inner in (line.strip().removeprefix("|").removesuffix("|") for line in lines)
        )
        if len(heads) * 8 > width:
            pairs = (zip(heads, cells, strict=False) for cells in body)
            records = ([f"**{head}**: {cell}" for head, cell in each] + [""] for each in pairs)
            return [row for each in records for line in each for row in _prose(line, width - 2)]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for head, mark in zip(heads, rule + [""] * len(heads), strict=False):
            right = mark.endswith(":") and not mark.startswith(":")
            table.add_column(inline(head), justify="right" if right else "left", overflow="fold")
        for cells in body:
            table.add_row(*map(inline, cells))
        drawn = CONSOLE.render_lines(table, CONSOLE.options.update_width(width - 2), pad=False)
        return [Text.assemble(*((each.text, each.style or "") for each in row)) for row in drawn]


def _prose(line: str, width: int) -> list[Text]:
    line = line.expandtabs(4).rstrip()
    if heading := re.fullmatch(r" {0,3}(#{1,6}) +(.*)", line):
        return wrapped(inline(heading[2], "bold underline" if heading[1] == "#" else "bold"), width)
    if re.fullmatch(r" {0,3}([-*_])(?: *\1){2,}", line):
        return [plain("─" * min(width, 40), "dim")]
    if quote := re.fullmatch(r" *>[> ]*(.*)", line):
        return [joined(("│ ", "dim"), row) for row in _prose(quote[1], width - 2)]
    if item := re.fullmatch(_ITEM, line):
        indent, mark, box_, rest = item.groups()
        done = box_ in ("[x] ", "[X] ")
        mark = "✓" if done else "○" if box_ else "•" if len(mark) == 1 else mark
        opening = joined(indent[: width // 2], (f"{mark} ", "green" if done else ""))
        return wrapped(inline(rest, "dim" if done else ""), width, opening)
    text = line.lstrip()
    return wrapped(inline(text), width, " " * min(len(line) - len(text), width // 2))


def rendered(source: str, width: int) -> list[Text]:
    """A whole document, indented."""
    markdown = Markdown("  ")
    return (markdown.feed(source, width) + markdown.finish(width))[1:]
