"""A session as a Markdown document."""

import re
from collections.abc import Sequence

import msgspec

from abhed.access.describe import describe
from abhed.core.entry import Entry
from abhed.core.events import Action, Boundary, Decision, Note, Observation, Prompt, Reply, Stopped
from abhed.core.text import printable


def as_markdown(session: str, entries: Sequence[Entry]) -> str:
    parts = [f"# Session {session}"]
    for entry in entries:
        match event := entry.event:
            case Prompt():
                parts += ["## User", event.text]
            case Reply() if event.text.strip():
                parts += ["## Abhed", event.text.strip()]
            case Action():
                arguments = msgspec.json.format(msgspec.json.encode(event.arguments)).decode()
                parts += [f"### {event.tool}", _fenced(arguments, "json")]
            case Observation(facts=facts):
                shown = _fenced(facts.diff, "diff") if facts.diff else _fenced(event.output)
                parts += [shown, event.remark]
            case Note(kind="shell", shown=True):
                parts += [event.text, _fenced(event.quoted)]
            case Decision(step="callback", verdict="allow" | "deny") | Boundary():
                parts.append(f"*{describe(event)}*")
            case Stopped() if event.reason != "completed":
                parts.append(f"*{describe(event)}*")
    return printable("\n\n".join(filter(None, parts))) + "\n"


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}" if text.strip() else ""
