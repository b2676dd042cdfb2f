"""Values written as JSON, as Python or in Gemma's notation. Nothing is evaluated.

A string is never closed for the model: `rm -rf /tmp/bu` must not become a command.
"""

import json
import re
import unicodedata
from typing import Any, Literal

from abhed.core.events import Json
from abhed.inference.arguments import DEEPEST
from abhed.inference.dialects.source import Broken, Exhausted, Source

Notation = Literal["json", "python", "gemma"]

_RAW_QUOTE = re.compile(r'<\|"\|>')
_QUOTE = re.compile(r"""([rR]?)("{3}|'{3}|"|')""")
_STOPS = {quote: re.compile(rf"\\.|{quote}", re.DOTALL) for quote in ('"', "'", '"""', "'''")}
_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[\w -]{1,90}\}|[0-7]{1,3}|.)", re.DOTALL
)
_COMMON = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}
_PYTHON = _COMMON | {"a": "\a", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]+)?(?![\w.])")
_WORD = re.compile(r"[\w$.-]+")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_NEXT_IN_LIST = re.compile(r"\]|,\s*\{")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}


class Literals:
    """Reads on from `at`. Where `closer` matches, missing brackets are taken as read."""

    def __init__(
        self,
        source: Source,
        at: int,
        notation: Notation = "json",
        closer: re.Pattern[str] | None = None,
    ) -> None:
        self.at = at
        self.repairs: list[str] = []
        self._source, self._notation, self._closer = source, notation, closer

    def take(self, mark: str) -> bool:
        self.at = self._source.skip(self.at)
        if found := self._source.text.startswith(mark, self.at):
            self.at += len(mark)
        return found

    def value(self, depth: int = 0, *, envelopes: int = 0) -> Any:
        """The end of the text may close the outer `envelopes` levels."""
        if depth > DEEPEST:
            raise Broken
        if self.take("{"):
            return self.members(":", "}", depth, envelopes)
        for opener in "[(":
            if self.take(opener):
                items: list[Any] = []
                while self._more(_CLOSERS[opener], bool(items), envelopes):
                    items.append(self.value(depth + 1, envelopes=envelopes - 1))
                return items
        if (text := self._string()) is not None:
            return text
        if number := self._source.match(_NUMBER, self.at):
            self.at = number.end()
            return float(number[0]) if number.lastindex else int(number[0])
        if (word := self._word()) not in _WORDS:
            raise Broken
        self._foreign(word.istitle(), "read Python's True, False or None")
        return _WORDS[word]

    def members(self, sign: str, closer: str, depth: int = 0, envelopes: int = 0) -> Json:
        members: Json = {}
        while self._more(closer, bool(members), envelopes):
            if (key := self._string()) is None:
                key = self._word()
                self._foreign(True, "quoted a key")
            if not self.take(sign):
                raise Broken
            members[key] = self.value(depth + 1)
        return members

    def _more(self, closer: str, begun: bool, envelopes: int) -> bool:
        if self.take(closer):
            return False
        if not begun:
            return True
        if envelopes > 0 and closer == "]" and self.take("}"):
            self.repairs.append("dropped a surplus bracket")
            if self.take(closer):
                return False
        if envelopes > 0 and closer == "}" and self._source.match(_NEXT_IN_LIST, self.at):
            self.repairs.append("added a missing }")
            return False
        if self.take(","):
            ended = self.take(closer)
            self._foreign(ended, "dropped a trailing comma")
            return not ended
        ended = envelopes > 0 and self.at == len(self._source.text)
        if not (ended or (self._closer and self._source.match(self._closer, self.at))):
            raise Broken
        self.repairs.append(f"added a missing {closer}")
        return False

    def _foreign(self, found: bool, repair: str) -> None:
        if found and self._notation == "json" and repair not in self.repairs:
            self.repairs.append(repair)

    def _word(self) -> str:
        if not (word := self._source.match(_WORD, self.at)):
            raise Broken
        self.at = word.end()
        return word[0]

    def _string(self) -> str | None:
        source = self._source
        if opener := source.match(_RAW_QUOTE, self.at):
            if not (end := source.search(_RAW_QUOTE, opener.end())):
                raise Broken
            self.at = end.end()
            return source.text[opener.end() : end.start()]
        if not (opener := source.match(_QUOTE, self.at)):
            return None
        stops = _STOPS[opener[2]].finditer(source.text, opener.end())
        end = next((stop for stop in stops if stop[0] == opener[2]), None)
        source.charge((end.end() if end else len(source.text)) - self.at)
        if end is None:
            raise Broken
        self.at, body = end.end(), source.text[opener.end() : end.start()]
        if opener[0] != '"' or self._notation == "python":
            self._foreign(True, "read a string in Python's quotes")
            return body if opener[1] else _ESCAPE.sub(_python_escape, body)
        self._foreign("\n" in body or "\t" in body, "escaped a line break or a tab")
        try:
            return str(json.loads(f'"{body}"', strict=False))
        except ValueError:
            self._foreign(True, "kept a backslash that escapes nothing")
            return _ESCAPE.sub(_loose_escape, body)


def _python_escape(found: re.Match[str]) -> str:
    code = found[1]
    try:
        if code[0] in "01234567":
            return chr(int(code, 8))
        if len(code) == 1:
            return _PYTHON.get(code, found[0])
        return unicodedata.lookup(code[2:-1]) if code[0] == "N" else chr(int(code[1:], 16))
    except (KeyError, ValueError, OverflowError):
        raise Broken from None


def _loose_escape(found: re.Match[str]) -> str:
    r"""A model that writes `\d` unescaped means a word boundary by `\b`, not a backspace."""
    code = found[1]
    return chr(int(code[1:], 16)) if code[0] == "u" and code[1:] else _COMMON.get(code, found[0])


def whole_literal(text: str, repairs: list[str]) -> Any:
    """The value that is all of `text`, bar a fence or surplus closing braces."""
    body = text.strip()
    if fenced := re.fullmatch(r"```\w{0,20}\n(.*)```", body, re.DOTALL):
        body = fenced[1]
    reader = Literals(Source(body), 0)
    try:
        value = reader.value()
    except Exhausted:
        raise Broken from None
    rest = body[reader.at :].strip()
    if rest and (rest.strip("}") or not isinstance(value, dict)):
        raise Broken
    repairs += reader.repairs + ["dropped text around the JSON"] * bool(fenced or rest)
    return value
