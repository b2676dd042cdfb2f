"""The tools that act on the session itself: `plan`, `recall` and `compact`."""

import re
from functools import partial

from abhed.control.parts import Agent
from abhed.core.entry import Entry
from abhed.core.errors import ToolError
from abhed.core.events import Action, Facts, Observation, Prompt, Reply
from abhed.core.home import write_private
from abhed.core.text import one_line
from abhed.tools.tool import Context, Result, Tool, spec

PLAN_LIMIT, HITS = 20_000, 12

_PLAN = spec(
    "plan",
    "Save your whole plan as a Markdown checklist, replacing the last. It survives compaction.",
    text=("string", ""),
)
_RECALL = spec(
    "recall",
    "Search the turns that compaction removed. Give words, or #N to read hit N.",
    query=("string", ""),
)
_COMPACT = spec("compact", "Summarise the conversation to free the window, between jobs.")


def session_tools(agent: Agent) -> list[Tool]:
    return [
        Tool(_PLAN, partial(_plan, agent), read_only=True),
        Tool(_RECALL, partial(_recall, agent), read_only=True),
        Tool(_COMPACT, _compact, read_only=True),
    ]


async def _plan(agent: Agent, context: Context, text: str) -> Result:
    if len(text) > PLAN_LIMIT:
        raise ToolError(f"A plan may have {PLAN_LIMIT:,} characters. Shorten it.")
    plans = agent.parts.config.home.state / "plans"
    write_private(plans / f"{agent.journal.session}.md", text.encode())
    return Result(remark="Plan saved.", facts=Facts(plan=text))


async def _compact(context: Context) -> Result:
    return Result(remark="Compacted.")


async def _recall(agent: Agent, context: Context, query: str) -> Result:
    journal = agent.journal
    entries = (await agent.parts.store.read(journal.session))[: journal.state.window_start - 1]
    if not entries:
        return Result(remark="Nothing has been compacted: all turns are in the conversation.")
    texts = {entry.envelope.seq: text for entry in entries if (text := _text(entry))}
    if asked := re.fullmatch(r"#(\d{1,9})(?::(\d{1,9}))?", query.strip()):
        return _page(texts, int(asked[1]), max(int(asked[2] or 1), 1), context.cap)
    words, hits = set(query.lower().split()), []
    for seq, text in texts.items():
        lower = text.lower()
        if places := [at for word in words if (at := lower.find(word)) >= 0]:
            phrase = lower.find(query.lower())
            hits.append((len(places), phrase >= 0, seq, phrase if phrase >= 0 else min(places)))
    lines = [
        f"#{seq} {one_line(texts[seq][max(at - 80, 0) :], 240)}"
        for *_, seq, at in sorted(hits, reverse=True)[: min(HITS, max(context.cap // 260, 1))]
    ]
    return Result("\n".join(lines), f"{len(hits)} matches, best first." if hits else "No matches.")


def _page(texts: dict[int, str], seq: int, page: int, size: int) -> Result:
    if seq not in texts:
        raise ToolError(f"There is no hit #{seq}. Search with words first.")
    more = f"Go on with #{seq}:{page + 1}." if len(texts[seq]) > page * size else "That is all."
    return Result(texts[seq][(page - 1) * size : page * size], more)


def _text(entry: Entry) -> str:
    match event := entry.event:
        case Prompt():
            return f"User: {event.text}"
        case Reply(text=text) if text:
            return f"You: {text}"
        case Action(tool=tool) if tool != "recall":
            return f"Call: {tool} {event.arguments}"
        case Observation(source=source) if source != "recall":
            return f"Result: {event.output}\n{event.remark}"
        case _:
            return ""
