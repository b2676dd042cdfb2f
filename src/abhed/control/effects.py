"""What `step` can ask the driver to do."""

from msgspec import Struct

from abhed.control.state import Call, Cause
from abhed.core.events import Event, Json, Stopped
from abhed.core.messages import Message, Options


class Ask(Struct, frozen=True):
    """Take a turn: send the conversation to the model."""

    schema: Json | None = None


class Consult(Struct, frozen=True):
    """Ask the model something apart from the conversation, with no tools."""

    system: str
    messages: tuple[Message, ...]
    options: Options = Options()


class Judge(Struct, frozen=True):
    call: Call


class Wait(Struct, frozen=True):
    """The callback step: a person must answer."""

    call: Call


class Run(Struct, frozen=True):
    calls: tuple[Call, ...]
    """Side by side."""


class Compact(Struct, frozen=True):
    cause: Cause


class Mark(Struct, frozen=True):
    """Checkpoint the files and the conversation."""


class Rewind(Struct, frozen=True):
    """Put the files and the conversation back as they were at a mark."""

    mark: str


class Survey(Struct, frozen=True):
    """List the files that have changed since the prompt."""


class Record(Struct, frozen=True):
    event: Event


Effect = Ask | Consult | Judge | Wait | Run | Compact | Mark | Rewind | Survey | Record | Stopped
