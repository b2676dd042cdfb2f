"""Makes a conversation acceptable to one model, so that nothing in it can fail every request."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from abhed.core import frames
from abhed.core.messages import AssistantMessage, Message, ToolMessage
from abhed.inference.profile import Profile

_UNSEEN = "An image was left out, because this model is not set up to take images."


def acceptable(messages: Sequence[Message], profile: Profile) -> list[Message]:
    if messages and isinstance(messages[-1], AssistantMessage) and not profile.prefill:
        # Shown as a finished turn, the start of a reply would only mislead the model.
        messages = messages[:-1]
    return [_acceptable(message, profile) for message in messages]


def _acceptable(message: Message, profile: Profile) -> Message:
    if isinstance(message, AssistantMessage):
        if not (message.calls or message.text.strip()):
            message = replace(message, text="(No reply.)")
        if not all(call.tool for call in message.calls):
            calls = tuple(replace(call, tool=call.tool or "unnamed") for call in message.calls)
            message = replace(message, calls=calls)
        return message if profile.replay_reasoning else replace(message, reasoning="")
    if message.images and not profile.images:
        return replace(message, text=f"{message.text}\n{frames.notice(_UNSEEN)}", images=())
    return message


def one_call_each(messages: Sequence[Message]) -> Iterator[Message]:
    """A turn with several calls becomes several turns, each followed by its result."""
    later: dict[str, AssistantMessage] = {}
    for message in messages:
        if isinstance(message, AssistantMessage) and len(message.calls) > 1:
            later = {call.call: AssistantMessage("", calls=(call,)) for call in message.calls[1:]}
            message = replace(message, calls=message.calls[:1])
        elif isinstance(message, ToolMessage) and message.call in later:
            yield later.pop(message.call)
        yield message
