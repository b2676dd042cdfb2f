"""The text that grammars read, and the bound that keeps reading it linear."""

import re

_SPACE = re.compile(r"\s*")


class Broken(Exception):
    """A call began here, but it is not whole."""


class Exhausted(Exception):
    """The text has been read over too many times."""


class Source:
    """A failed call is read again as prose, so a text made of false starts could take quadratic
    time. Every step is charged, and no honest reply comes near the allowance."""

    def __init__(self, text: str, dialect: str | None = None) -> None:
        self.text, self.dialect = text, dialect
        self._allowance = 24 * len(text) + 200_000
        self._found: dict[re.Pattern[str], tuple[int, re.Match[str] | None]] = {}

    def charge(self, size: int) -> None:
        self._allowance -= size + 1
        if self._allowance < 0:
            raise Exhausted

    def skip(self, at: int) -> int:
        """The end of any white space at `at`."""
        found = self.match(_SPACE, at)
        return found.end() if found else at

    def match(self, pattern: re.Pattern[str], at: int) -> re.Match[str] | None:
        if found := pattern.match(self.text, at):
            self.charge(found.end() - at)
        return found

    def search(self, pattern: re.Pattern[str], at: int) -> re.Match[str] | None:
        since, found = self._found.get(pattern, (at + 1, None))
        if since > at or (found and found.start() < at):
            found = pattern.search(self.text, at)
            self.charge((found.end() if found else len(self.text)) - at)
            self._found[pattern] = at, found
        return found
