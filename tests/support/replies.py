"""Feeds a ReplyReader as a server would."""

from dataclasses import dataclass

from abhed.core.events import Action, Reply, ToolSpec
from abhed.inference.reader import ReplyReader
from abhed.tools.tool import spec

TOOLS = [
    spec("bash", "Run.", command=("string", ""), timeout=("integer?", "")),
    spec("read", "Read.", path=("string", ""), limit=("integer?", "")),
    spec("write", "Write.", path=("string", ""), content=("string", ""), force=("boolean?", "")),
    spec("clock", "Tell the time."),
    ToolSpec(
        "plan",
        "Plan.",
        {
            "type": "object",
            "properties": {
                "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}},
                "level": {"enum": ["low", "high"]},
                "share": {"anyOf": [{"type": "number", "maximum": 1}, {"type": "null"}]},
                "notes": {"type": "object"},
            },
            "required": ["steps"],
            "$defs": {
                "step": {
                    "type": "object",
                    "properties": {"text": {"type": "string"}, "done": {"type": "boolean"}},
                    "required": ["text"],
                }
            },
        },
    ),
]


@dataclass
class Heard:
    reader: ReplyReader
    reply: Reply
    actions: tuple[Action, ...]
    deltas: list

    @property
    def calls(self):
        assert not any(action.error for action in self.actions), self.actions
        return [(action.tool, action.arguments) for action in self.actions]

    def shown(self, kind):
        return "".join(text for each, text in self.deltas if each == kind).strip()


def pieces(text, size):
    size = size or len(text) or 1
    return [text[at : at + size] for at in range(0, len(text), size)]


def hear(text="", *, reasoning="", native=(), size=0, cut=False, tools=TOOLS, **options):
    """`native` holds the arguments of each `ReplyReader.call`."""
    deltas = []
    reader = ReplyReader(tools, lambda *delta: deltas.append(delta), **options)
    for piece in pieces(reasoning, size):
        reader.reasoning(piece)
    for piece in pieces(text, size):
        reader.text(piece)
    for piece in native:
        reader.call(*piece)
    reader.finish(cut=cut)
    completion = reader.result()
    return Heard(reader, completion.reply, completion.actions, deltas)
