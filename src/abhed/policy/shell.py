"""Reads a bash command into its simple commands and redirections.

tree-sitter-bash misreads some valid scripts without reporting an error. So its tree is taken only
as a proposal: each node must be of a known shape, each gap blank, and each word is lexed again
here. Whatever fails those checks leaves the script marked as unread.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from string import ascii_letters, digits
from typing import TYPE_CHECKING

from abhed.core.text import one_line
from abhed.policy.script import GLOB, MARKS, UNKNOWN, Redirect, Script, exact
from abhed.policy.wrappers import Nested, add_command

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

LONGEST, DEEPEST = 200_000, 8

_PLAIN = r"[\w./][\w./:@%+,-]*(?: +[\w./:@%+,=-]+)* *"
_INERT = f"{ascii_letters}{digits}_-./:@%+,=~^".encode()
"""A word of these alone is what it says."""
_RESERVED = {
    *("if", "then", "else", "elif", "fi", "case", "esac", "for", "select", "while", "until"),
    *("do", "done", "in", "function", "coproc", "{", "}", "!", "[[", "]]"),
}
_GROUPS = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group"),
    *("for_statement", "case_statement", "case_item", "function_definition"),
}
_SIMPLE = {
    *("command", "declaration_command", "unset_command", "test_command"),
    *("variable_assignment", "variable_assignments"),
}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_STREAMS = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")

# A NUL stands where the tree has a substitution, whose commands are read from the tree.
_EXPANSION = (
    r"\0|\$(?:[A-Za-z_]\w*|[0-9@*#?$!-])|\$\(\([0-9 +*/%-]*\)\)"
    r"|\$\{\#?(?:\w+(?:\[[0-9@*]\])?|[@*\#?])(?:(?::?[-+]|\#\#?|%%?|//?)[\w ./*:,=-]*"
    r"|(?::[0-9]+){1,2}|\^\^?|,,?)?\}"
)
_BARE = (
    rf"(?sa)(?P<expansion>{_EXPANSION})|'(?P<single>[^'\0]*)'|\\(?P<escaped>[^\n\0])"
    r"""|"(?P<double>(?:[^"\\]|\\[^\0])*)"|\$'(?P<ansi>(?:[^'\\\0]|\\[nt])*)'"""
    r"""|(?P<glob>[*?]|\[(?=.{0,200}?\]|.{200})|\{(?!\}))"""
    r"""|(?P<plain>[^ \t\n'"\\$`|&;<>()*?\[{\0]+|[\[{]|\$\Z)"""
    r"|(?P<unknown>.)"
)
_QUOTED = (
    rf"(?sa)(?P<expansion>{_EXPANSION})|\\(?P<escaped>[$`\"\\])"
    r"|(?P<plain>[^$`\\\0]+|\\(?![\n\0])|\$(?![\w{(\[\\]))|(?P<unknown>.)"
)


def read_script(text: str) -> Script:
    script = Script()
    try:
        _read(script, text, 0)
    except RecursionError:
        script.doubt("deep nesting")
    return script


def _read(script: Script, text: str, depth: int) -> None:
    def nested(inner: str) -> None:
        script.straight = False
        _read(script, inner, depth + 1)

    if len(text) > LONGEST or depth > DEEPEST:
        return script.doubt("so long or deep a command")
    if re.fullmatch(_PLAIN, text, re.ASCII) and text.split()[0] not in _RESERVED:
        return add_command(script, tuple(text.split()), (), nested)
    if re.search("[\0-\x08\x0b-\x1f\ud800-\udfff\ufeff]", text) or not MARKS.isdisjoint(text):
        script.doubt("a control character")
    source = text.encode(errors="replace")
    # The parser drops the dash of `python3 - <<EOF`. Words are taken from the source, by position.
    # It also fails on `<<EOF 2>&1 | tail`, where the redirection names no file and can be skipped.
    mended = re.sub(rb"(?<= )-(?= +<<)", b"_", source)
    root = (
        _parser().parse(re.sub(rb"(<< ?['\"]?\w+['\"]? )2>&1(?= \|)", rb"\1    ", mended)).root_node
    )
    if root.has_error or source[: root.start_byte].strip() or source[root.end_byte :].strip():
        script.doubt("its syntax")
    return _Reader(script, source, nested).statement(root)


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


class _Reader:
    def __init__(self, script: Script, source: bytes, nested: Nested) -> None:
        self._script, self._source, self._nested = script, source, nested

    def _text(self, start: int, end: int) -> str:
        return self._source[start:end].decode(errors="replace")

    def statement(self, node: "Node", redirects: Sequence["Node"] = ()) -> None:
        """`redirects` follow the node. The tree hangs a last command's on its whole list."""
        if node.type == "redirected_statement":
            own = [child for child in node.children if child.type in _REDIRECTS]
            bodies = [child for child in node.children if child.type not in _REDIRECTS]
            self._blank_between(node.children)
            for body in bodies:
                self.statement(body, [*own, *redirects])
            if not bodies:
                self._simple(own, redirects)
        elif node.type in _SIMPLE:
            self._simple([node] if node.type == "variable_assignment" else node.children, redirects)
        elif node.type in ("list", "pipeline", "negated_command"):
            self._group(node, redirects)
        elif node.type in _GROUPS:
            if self._redirected(redirects):
                self._script.doubt("words after a redirection")
            self._group(node, ())
        elif node.type in _REDIRECTS:
            self._simple([node], ())
        else:
            self._script.doubt(f"its {node.type.lower().replace('_', ' ')}")
            for child in node.named_children:
                self.statement(child)

    def _group(self, node: "Node", redirects: Sequence["Node"]) -> None:
        children = node.children
        if sum(child.is_named for child in children) > 1 and node.type != "list":
            self._script.straight = False
        self._blank_between(children, "\n")
        for at, child in enumerate(children):
            text = self._text(child.start_byte, child.end_byte) if child.child_count == 0 else ""
            name = node.field_name_for_child(at)
            if not child.is_named:
                self._script.straight &= text == "&&"
                self._keyword(child, text)
            elif child.type == "comment":
                if child.start_byte and self._source[child.start_byte - 1] not in b" \t\n;":
                    self._script.doubt("a `#`")
            elif name == "variable":
                add_command(self._script, (), (f"{text}={UNKNOWN}",), self._nested)
            elif name in ("value", "name"):
                self._word(child.start_byte, child.end_byte, [child])
            else:
                self.statement(child, redirects if at == len(children) - 1 else ())

    def _keyword(self, node: "Node", text: str) -> None:
        after = self._source[node.end_byte : node.end_byte + 1]
        before = self._source[max(node.start_byte - 1, 0) : node.start_byte]
        apart = after in b" \t\n;&|()<>" and before in b" \t\n;&|()"
        if text in ("((", "select", "`", "``") or (text in _RESERVED and not apart):
            self._script.doubt(f"its `{text}`")

    def _blank_between(self, nodes: Sequence["Node"], also: str = "") -> None:
        for left, right in pairwise(nodes):
            if (gap := self._text(left.end_byte, right.start_byte)) == " ":
                continue
            # A continuation with no blank before it joins two words.
            if gap.replace(" \\\n", "").replace(" 2>&1 ", "").strip(" \t" + also):
                self._script.doubt("a line break or escape")

    def _simple(self, parts: Sequence["Node"], redirects: Sequence["Node"]) -> None:
        parts = [leaf for part in parts for leaf in _flattened(part)]
        self._blank_between(parts)
        mine = [part for part in parts if part.type in _REDIRECTS]
        later: list[Node] = []
        nodes = [part for part in parts if part.type not in _REDIRECTS]
        nodes += self._redirected([*mine, *redirects], later)
        groups = _adjacent(sorted(nodes, key=lambda node: node.start_byte))
        words: list[str] = []
        variables = []
        for group in groups:
            start, end = group[0].start_byte, group[-1].end_byte
            typed = self._text(start, end)
            if typed in ("&&", "||") and groups[0][0].type == "[[" and "]]" not in words:
                continue
            word = self._word(start, end, group)
            if self._source[end : end + 1] in (b"<", b">") and re.fullmatch(r"\d+|\{\w+\}", typed):
                self._script.doubt("a redirection")
            if not words and re.match(r"[A-Za-z_]\w*\+?=", typed, re.ASCII):
                variables.append(word.replace(GLOB, ""))
                continue
            if not words and typed in _RESERVED and group[0].is_named:
                self._script.doubt(f"its `{typed}`")
            words.append(word)
        add_command(self._script, tuple(words), tuple(variables), self._nested)
        for node in later:
            self.statement(node)

    def _redirected(
        self, redirects: Sequence["Node"], later: list["Node"] | None = None
    ) -> list["Node"]:
        """Record them. Returns the command's own words that the tree put among them."""
        words: list[Node] = []
        for node in redirects:
            if node.type == "heredoc_redirect":
                words += self._heredoc(node, later)
                continue
            self._blank_between(node.children)
            operator = next((child.type for child in node.children if not child.is_named), "")
            named = [child for child in node.named_children if child.type != "file_descriptor"]
            for child in node.children_by_field_name("descriptor"):
                if not self._source[child.start_byte : child.end_byte].isdigit():
                    self._script.doubt("a redirection")
            if operator.endswith("-") or not named:
                words += named
                continue
            target, *rest = _adjacent(named)
            words += [each for group in rest for each in group]
            path = self._word(target[0].start_byte, target[-1].end_byte, target)
            stream = operator.endswith("&") and exact(path) and path.rstrip("-").isdigit()
            if operator != "<<<" and not stream and path not in _STREAMS:
                after = len(self._script.commands)
                self._script.redirects.append(Redirect(path, ">" in operator, after))
        return words

    def _heredoc(self, node: "Node", later: list["Node"] | None) -> list["Node"]:
        """The body is found again here, line by line, and must end where the tree says."""
        line = [
            child for child in node.children if child.type not in ("heredoc_body", "heredoc_end")
        ]
        self._blank_between(line)
        start = next((child for child in line if child.type == "heredoc_start"), node)
        typed = self._text(start.start_byte, start.end_byte)
        named = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", typed)
        first, *body = self._text(line[-1].end_byte, node.end_byte).split("\n")
        if any(child.type == "<<-" for child in line):
            body = [each.lstrip("\t") for each in body]
        if (
            not named
            or self._source[start.end_byte : start.end_byte + 1] not in b" \t\n|&;<>"
            or first.strip(" \t")
            or b"\n" in self._source[node.start_byte : line[-1].end_byte]
            or named[2] not in body[-1:]
            or any(each == named[2] or each.startswith(f"{named[2]})") for each in body[:-1])
            or self._source[node.end_byte : node.end_byte + 1] not in b"\n"
        ):
            self._script.doubt("a here-document")
        if not (named and named[1]):
            self._lexed(_QUOTED, "\n".join(body))
            for child in node.children:
                for each in _substitutions(child) if child.type == "heredoc_body" else ():
                    self._substitution(each)
        words: list[Node] = []
        for child in line:
            if child.type in _REDIRECTS:
                words += self._redirected([child], later)
            elif child.type in _GROUPS | _SIMPLE or child.type == "redirected_statement":
                self._script.straight = False
                self.statement(child) if later is None else later.append(child)
            elif child.is_named and child.type not in ("heredoc_start", "file_descriptor"):
                words.append(child)
        return words

    def _substitution(self, node: "Node") -> None:
        text = self._text(node.start_byte, node.end_byte).lstrip()
        # Bash strips backslashes between backticks first, and `$((` may begin arithmetic.
        quoted = text.startswith("`") and re.search(r"""[\\`#]""", text[1:-1])
        if quoted or not re.match(r"`|[$<>]\((?!\()", text):
            self._script.doubt("a substitution")
        straight, before = self._script.straight, len(self._script.commands)
        self._blank_between(node.children, "\n")
        for child in node.named_children:
            if child.type != "comment":
                self.statement(child)
        moves = any(each.program in ("cd", "pushd") for each in self._script.commands[before:])
        self._script.straight = straight and not moves

    def _word(self, start: int, end: int, nodes: Sequence["Node"]) -> str:
        if not self._source[start:end].translate(None, _INERT):
            return self._text(start, end)
        pieces = []
        for inner in (each for node in nodes for each in _substitutions(node)):
            # Inside quotes, the tree counts the blanks before a substitution as part of it.
            blanks = re.match(rb"\s*", self._source[inner.start_byte : inner.end_byte])
            pieces.append(self._text(start, inner.start_byte + (blanks.end() if blanks else 0)))
            self._substitution(inner)
            start = inner.end_byte
        typed = "\0".join([*pieces, self._text(start, end)])
        if typed.startswith("#"):
            self._script.doubt("a `#`")
        return self._lexed(_BARE, typed)

    def _lexed(self, pattern: str, typed: str) -> str:
        pieces = []
        for found in re.finditer(pattern, typed):
            text = found[found.lastgroup or 0]
            match found.lastgroup:
                case "double":
                    text = self._lexed(_QUOTED, text)
                case "ansi":
                    text = text.replace("\\n", "\n").replace("\\t", "\t")
                case "glob":
                    text = GLOB + text
                case "expansion":
                    text = UNKNOWN
                case "unknown":
                    near = typed[found.start() : found.start() + 30].replace("\0", "$(…)")
                    self._script.doubt(f"the text at `{one_line(near, 30)}`")
            pieces.append(text)
        return "".join(pieces)


def _flattened(node: "Node") -> list["Node"]:
    """The tree reads the words of a test as an expression. To bash they are words."""
    if node.type.endswith("_expression") and node.type != "brace_expression":
        return [leaf for child in node.children for leaf in _flattened(child)]
    return [node]


def _adjacent(nodes: Sequence["Node"]) -> list[list["Node"]]:
    """Nodes with nothing between them are one word."""
    groups: list[list[Node]] = []
    for node in nodes:
        if groups and groups[-1][-1].end_byte == node.start_byte:
            groups[-1].append(node)
        else:
            groups.append([node])
    return groups


def _substitutions(node: "Node") -> list["Node"]:
    if node.type in _SUBSTITUTIONS:
        return [node]
    return [found for child in node.children for found in _substitutions(child)]
