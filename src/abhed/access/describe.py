"""One line for each event, for people."""

from abhed.core.events import (
    Action,
    Boundary,
    Decision,
    Event,
    Forked,
    Json,
    Note,
    Observation,
    Prefix,
    Prompt,
    Reply,
    Request,
    Started,
    Stopped,
)
from abhed.core.text import one_line

_SUBJECTS = ("command", "pattern", "path", "query", "prompt", "name")


def subject(arguments: Json) -> str:
    """The argument that says most about a call."""
    named = (arguments[key] for key in _SUBJECTS if key in arguments)
    return str(next(named, ", ".join(map(str, arguments.values()))))


def describe(event: Event, width: int = 160) -> str:
    """Pass the result through `printable` before a terminal sees it."""
    match event:
        case Started(setup):
            return f"{setup.model} in {setup.folder}, {setup.mode} mode, {setup.sandbox} sandbox"
        case Prefix():
            return f"{len(event.tools)} tools, {len(event.memory):,} characters of instructions"
        case Prompt() | Reply():
            return one_line(event.text, width)
        case Request():
            cold = f", cold: {event.cold}" if event.cold else ""
            return f"{event.purpose} with {event.keep + len(event.append)} messages{cold}"
        case Action():
            return f"> {event.tool} {one_line(subject(event.arguments), width)}"
        case Decision():
            by = " ".join(filter(None, (event.step, event.rule, event.source)))
            return f"{event.verdict} ({by}) {one_line(event.reason, width)}".rstrip()
        case Observation():
            return f"  {one_line(event.remark or event.output, width)}"
        case Note():
            return f"[{event.kind}] {one_line(event.text, width * 2)}"
        case Boundary():
            first, last = event.dropped
            return (
                f"Compacted events {first}-{last}, {event.tokens_before:,} tokens ({event.cause})"
            )
        case Forked():
            return f"from {event.source} at event {event.at}"
        case Stopped():
            return f"{event.reason} {one_line(event.detail, width)}".rstrip()
        case _:
            return ""
