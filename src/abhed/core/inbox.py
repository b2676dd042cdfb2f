"""What people send to a session. Only its driver turns these into events."""

from typing import Literal

from msgspec import Struct

from abhed.core.events import Image, Mode


class BaseLetter(Struct, frozen=True, tag_field="type"):
    pass


class Say(BaseLetter, frozen=True, tag="say"):
    text: str
    images: tuple[Image, ...] = ()
    data: str = ""
    """Untrusted text that goes with it: piped input, or attached files."""
    task: bool = False
    """It starts a new task at once, and does not wait for a tool boundary."""


class Answer(BaseLetter, frozen=True, tag="answer"):
    """The reply to a decision that asked."""

    call: str
    allow: bool
    always: bool = False
    """Also grant the rules that the decision suggested."""
    message: str = ""


class SetMode(BaseLetter, frozen=True, tag="set_mode"):
    mode: Mode


class Interrupt(BaseLetter, frozen=True, tag="interrupt"):
    reason: Literal["interrupted", "shutdown"] = "interrupted"


Letter = Say | Answer | SetMode | Interrupt


class Posted(Struct, frozen=True):
    id: int
    actor: str
    letter: Letter
