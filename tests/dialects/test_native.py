"""Native calls: how their pieces are put together, and how their arguments are checked."""

import json

import msgspec
import pytest

from abhed.core.events import ToolSpec
from abhed.core.messages import Failure
from abhed.inference.reader import ReplyReader
from tests.support.replies import TOOLS, hear, pieces

A, B = '{"path": "a"}', '{"path": "b"}'


def called(tool, arguments, **options):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    (action,) = hear(native=[(0, "id1", tool, text)], **options).actions
    msgspec.json.encode(action)
    return action


@pytest.mark.parametrize(
    "native",
    [
        [(0, None, "read", A[:4]), (0, None, "", A[4:]), (1, None, "read", B)],
        [(0, "x", "read", ""), (1, "x", "read", ""), (1, None, None, B), (0, None, None, A)],
        [(0, "x", "read", A), (0, "y", "read", B)],
        [(None, None, "read", A), (None, None, "read", B[:5]), (None, None, None, B[5:])],
        [(None, "x", "read", ""), (None, "y", "read", B), (None, "x", None, A)],
        [(0, "x", "re", None), (0, None, "ad", A), (1, "a b\n", "read", B), (2, None, None, None)],
        [(0, "x", "read", A[:4]), (0, "y", "read", A[4:]), (1, "z", "read", B)],
    ],
)
def test_pieces_are_assembled_however_the_server_labels_them(native):
    heard = hear(native=native)
    assert heard.calls == [("read", {"path": "a"}), ("read", {"path": "b"})]
    first, second = (action.call for action in heard.actions)
    assert first != second and (first + second).isalnum()


def test_a_servers_id_is_kept_and_a_made_one_suits_every_template():
    given, made = hear(native=[(0, "functions.read:7", "read", A), (1, None, "clock", "")]).actions
    assert given.call == "functions.read:7"
    assert len(made.call) == 9 and made.call.isalnum()


def test_a_stream_with_no_finish_reason_has_failed():
    reader = ReplyReader(TOOLS, lambda *_: None)
    reader.call(0, "x", "read", A)
    assert isinstance(failure := reader.result(), Failure) and failure.kind == "transient"


def test_nothing_runs_from_a_reply_that_hit_the_output_limit():
    heard = hear(native=[(0, "x", "read", A), (1, "y", "write", A[:-2])], cut=True)
    assert (heard.actions, heard.reply.fault) == ((), "cut")


@pytest.mark.parametrize(
    ("tool", "sent", "meant"),
    [
        ("read", {"path": "a", "limit": "20"}, {"path": "a", "limit": 20}),
        ("read", {"path": 2024, "limit": 20.0}, {"path": "2024", "limit": 20}),
        ("read", {"path": "a", "limit": None}, {"path": "a"}),
        ("read", {"path": "a", "why": "to see"}, {"path": "a"}),
        ("read<|channel|>commentary", A, {"path": "a"}),
        ("functions.Read", A, {"path": "a"}),
        ("read", json.dumps(A), {"path": "a"}),
        ("read", "{'path': 'a',}}", {"path": "a"}),
        ("read", r'{"path": "a\ud83d"}', {"path": "a\ufffd"}),
        ("bash", '{"command": "grep \\b\\d\n"}', {"command": "grep \\b\\d\n"}),
        (
            "plan",
            {"steps": '[{"text": "a", "done": "True"}]'},
            {"steps": [{"text": "a", "done": True}]},
        ),
    ],
)
def test_repairs_are_made_and_recorded(tool, sent, meant):
    action = called(tool, sent)
    assert (action.error, action.arguments) == (None, meant)
    assert action.repairs
    assert action.raw == (sent if isinstance(sent, str) else json.dumps(sent))


@pytest.mark.parametrize(
    ("tool", "sent", "said"),
    [
        ("bash", '{"command": "ls', "not valid JSON"),
        ("bash", '{"command": "ls"', "not valid JSON"),
        ("read", A + B, "not valid JSON"),
        ("bash", "[1]", "one JSON object"),
        (
            "bash",
            {"cmd": "ls"},
            "Missing: command. Expected: bash(command: string, timeout?: integer)",
        ),
        ("bash", {"command": None}, "command must be of type string"),
        ("bash", {"command": ["ls"]}, "command must be of type string"),
        ("bash", {"command": "ls", "timeout": True}, "timeout must be of type integer"),
        ("bash", {"command": "ls", "timeout": "soon"}, "timeout must be of type integer"),
        ("bash", {"command": "ls", "timeout": 10**30}, "64 bits"),
        ("bash", {"command": "ls", "timeout": "9" * 30}, "64 bits"),
        ("bash", '{"command": "ls", "timeout": 1e999}', "finite"),
        ("read", {"path": 1.10}, "path must be of type string"),
        ("plan", {"steps": [{}]}, "Missing: steps.0.text"),
        ("plan", {"steps": [], "level": "mid"}, "level"),
        ("plan", {"steps": [], "share": 2}, "share"),
        ("plan", '{"steps": [], "notes": ' + '{"a":' * 200 + "1" + "}" * 201, "nested"),
        ("plan", "[" * 100_000, "not valid JSON"),
        ("<|x|>\ud83d", A, "The tools are: bash, read, write, clock, plan."),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_cannot_be_repaired_is_explained(tool, sent, said):
    action = called(tool, sent)
    assert said in action.error
    assert action.raw and "<" not in action.tool


def test_a_sound_call_is_left_alone():
    sent = {"steps": [], "share": None, "notes": {"any": None, "n": "1"}}
    action = called("plan", sent)
    assert (action.arguments, action.error, action.raw, action.repairs) == (sent, None, None, ())


def test_a_schema_that_cannot_be_compiled_still_checks_types():
    properties = {"n": {"type": "integer"}, "m": {"$ref": "urn:example:missing"}}
    tools = [ToolSpec("odd", "", {"type": "object", "properties": properties})]
    assert called("odd", {"n": 1, "m": 2}, tools=tools).error is None
    assert called("odd", {"n": []}, tools=tools).error


def test_an_emoji_split_across_chunks_is_joined():
    halves = "\ud83d\ude42"
    native = [(0, "x", "read", piece) for piece in pieces(f'{{"path": "{halves}"}}', 1)]
    heard = hear(f"a{halves}b\ud83d", reasoning=halves, native=native, size=1)
    assert (heard.reply.text, heard.reply.reasoning) == ("a🙂b\ufffd", "🙂")
    assert heard.calls == [("read", {"path": "🙂"})]
    msgspec.json.encode(heard.deltas)
