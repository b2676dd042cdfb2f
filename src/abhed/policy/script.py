"""What a shell command comes to, once it has been read."""

from dataclasses import dataclass, field
from typing import NamedTuple

UNKNOWN = "\ue000"
"""Stands in a word for text that is known only when the command runs."""
FED = UNKNOWN + "\ue001"
"""The arguments that `xargs` or `find -exec` supply."""
GLOB = "\ue002"
"""Goes before a `*`, `?`, `[` or `{` that the shell will expand."""
MARKS = frozenset(FED + GLOB)

Words = tuple[str, ...]

_SYSTEM = ("", "/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin")


def exact(word: str) -> bool:
    return UNKNOWN not in word and GLOB not in word


def shown(word: str) -> str:
    return word.replace(FED, "…").replace(UNKNOWN, "…").replace(GLOB, "")


class Command(NamedTuple):
    """One simple command."""

    words: Words
    variables: Words = ()
    """The `NAME=value` words before it, but for those that cannot change what it runs."""
    wrapper: bool = False
    """It only starts another command, which is listed too. It needs no allow rule of its own."""
    guessed: bool = False
    """It may not be run at all: it is one reading of another command's arguments."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""

    @property
    def standard(self) -> bool:
        """Whether the name means the system's program, and not something like `./git`."""
        return bool(self.words) and self.words[0].rpartition("/")[0] in _SYSTEM

    def __str__(self) -> str:
        return shown(" ".join((*self.variables, *self.words)))


class Redirect(NamedTuple):
    path: str
    writes: bool
    after: int
    """How many commands come before the one that it belongs to."""


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    unread: str | None = None
    """What could not be read. If set, the script may run more than `commands`."""
    straight: bool = True
    """Each command runs in the same shell, and only if all before it have succeeded."""

    def doubt(self, what: str) -> None:
        self.unread = self.unread or what


def options_of(words: Words) -> tuple[set[str], list[str]]:
    """Options, with `-rf` split and values after `=` cut off, and the other words."""
    options: set[str] = set()
    operands: list[str] = []
    for at, word in enumerate(words):
        if word == "--":
            return options, [*operands, *words[at + 1 :]]
        if word.startswith("--"):
            options.add(word.partition("=")[0])
        elif word.startswith("-") and word != "-":
            options.update(f"-{letter}" for letter in word[1:])
        else:
            operands.append(word)
    return options, operands
