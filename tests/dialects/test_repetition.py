import json

import pytest

from abhed.inference.reader import ReplyReader
from tests.support.replies import TOOLS, hear

SENTENCE = "Wait, let me check the tests again. "


@pytest.mark.parametrize("field", ["text", "reasoning"])
@pytest.mark.parametrize(
    "unit", [SENTENCE, "让我再检查一下。", " ".join(map("step {} is".format, range(90)))], ids=len
)
def test_a_repeating_stream_is_cut_early(field, unit):
    reader, sent = ReplyReader(TOOLS, lambda *_: None), 0
    while not reader.repeating and sent < 20_000:
        getattr(reader, field)(unit)
        sent += len(unit)
    assert sent < 12_000
    assert reader.result().reply.fault == "repeating"


def test_the_same_call_without_end_is_cut():
    heard = hear(native=[(n, None, "clock", "{}") for n in range(40)])
    assert heard.reader.repeating
    assert (heard.actions, heard.reply.fault) == ((), "repeating")
    assert hear('<tool_call>{"name": "clock"}</tool_call>' * 40).reply.fault == "repeating"


@pytest.mark.parametrize(
    "text",
    [
        "| not run yet | none so far |\n" * 900,
        "".join(f"Moved the file number {n} to its folder.\n" for n in range(900)),
        f"The fixture:\n```\n{SENTENCE * 900}\n```",
        "0, " * 9000,
    ],
    ids=["table", "list", "fence", "numbers"],
)
def test_repetitive_answers_are_not_loops(text):
    assert hear(text, size=50).reply.fault is None


def test_a_repetitive_file_is_not_a_loop():
    arguments = {"path": "a", "content": SENTENCE * 900}
    text = f"<tool_call>{json.dumps({'name': 'write', 'arguments': arguments})}</tool_call>"
    assert hear(text, size=50).calls == [("write", arguments)]
    assert hear(native=[(0, "x", "write", json.dumps(arguments))]).calls == [("write", arguments)]
