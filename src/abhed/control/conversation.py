"""The messages in the window. They only grow, and their roles alternate as templates demand."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from abhed.core import frames
from abhed.core.events import Action
from abhed.core.messages import AssistantMessage, Message, UserMessage
from abhed.core.text import estimate_tokens

_BRIDGE = AssistantMessage("(No reply.)")
_FRAMING, _IMAGE = 40, 4500


class Conversation:
    def __init__(self, messages: list[Message] | None = None) -> None:
        self.messages = messages or []
        self.sent = 0
        """How many messages the last request held. Those can no longer change."""
        self._size = sum(map(size_of, self.messages))
        self._counted: tuple[int, int] | None = None

    def add(self, message: Message) -> None:
        last = self.messages[-1] if self.messages else None
        if isinstance(message, UserMessage):
            if isinstance(last, UserMessage) and self.sent < len(self.messages):
                self._replace_last(
                    UserMessage(f"{last.text}\n\n{message.text}", last.images + message.images)
                )
                return
            if last and not isinstance(last, AssistantMessage):
                self.add(_BRIDGE)
        self.messages.append(message)
        self._size += size_of(message)

    def add_reply(self, text: str, reasoning: str = "", calls: Sequence[Action] = ()) -> None:
        """A model may echo a control token from a file, and that must not come back live."""
        calls = [replace(call, arguments=_inert(call.arguments)) for call in calls]
        self.add(AssistantMessage(_inert(text), _inert(reasoning), tuple(calls)))

    def tell(self, framed: str) -> None:
        """Ride on the last tool result if possible: a new user turn makes many templates drop
        the loop's reasoning, and with it the cached prefix."""
        last = self.messages[-1] if self.sent < len(self.messages) else None
        if last is None or isinstance(last, AssistantMessage):
            self.add(UserMessage(framed))
        else:
            self._replace_last(replace(last, text=f"{last.text}\n{framed}"))

    def count(self, tokens: int) -> None:
        """The server has counted everything so far, the prefix included."""
        self._counted = tokens, self._size

    def tokens(self, prefix: int) -> int:
        """The server's last count, and an estimate for what came since."""
        return (self._counted[0] if self._counted else 0) + self.uncounted(prefix)

    def uncounted(self, prefix: int) -> int:
        if self._counted is None:
            return prefix + estimate_tokens(self._size)
        return estimate_tokens(self._size - self._counted[1])

    def _replace_last(self, message: Message) -> None:
        self._size += size_of(message) - size_of(self.messages[-1])
        self.messages[-1] = message


def _inert(value: Any) -> Any:
    match value:
        case str():
            return frames.inert(frames.restored(value))
        case dict():
            return {key: _inert(each) for key, each in value.items()}
        case list():
            return list(map(_inert, value))
    return value


def size_of(message: Message) -> int:
    size = len(message.text.encode()) + _FRAMING
    if isinstance(message, AssistantMessage):
        calls = sum(len(str(call.arguments).encode()) + 2 * _FRAMING for call in message.calls)
        return size + len(message.reasoning) + calls
    return size + _IMAGE * len(message.images)
