"""Replies written out in full: other spellings, damage, and things that only look like calls."""

import subprocess
import sys

import pytest

from tests.support.replies import hear

LS = [("bash", {"command": "ls", "timeout": 5})]
ARGS = '{"command": "ls", "timeout": 5}'
CALL = f'{{"name": "bash", "arguments": {ARGS}}}'
HERMES = f"<tool_call>\n{CALL}\n</tool_call>"
COMMAND, TIMEOUT = "<parameter=command>\nls\n", "<parameter=timeout>\n5\n"


@pytest.mark.parametrize("size", [0, 1, 5])
@pytest.mark.parametrize(
    "text",
    [
        f"<tools>{CALL}</tools>",
        f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
        f"<|tool_call|>[{CALL}]",
        f"<|python_tag|>{CALL}<|eom_id|>",
        f'<|START_ACTION|>[{{"tool_name": "bash", "parameters": {ARGS}}}]<|END_ACTION|>',
        f'{{"type": "function", "function": {CALL}}}',
        f'{{"arguments": {ARGS}, "name": "bash"}}',
        f"[TOOL_CALLS] [{CALL}]",
        f"[TOOL_CALLS]bash[CALL_ID]a1b2c3d4e[ARGS]{ARGS}",
        f"<function=bash>{ARGS}</function>",
        f" to=functions.bash<|channel|>commentary json<|message|>{ARGS}",
        f"<|channel|>analysis to=functions.bash code<|message|>{ARGS}",
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>bash\n```json\n{ARGS}\n```<｜tool▁call▁end｜>",
        f'<|open|>call tool="bash" index="1"<|sep|><|open|>json<|sep|>{ARGS}<|close|>json<|sep|>',
        '<|python_start|>[bash(command="""ls""", timeout=5,)]<|python_end|>',
        "<|tool_call_start|>[bash(command=r'ls', timeout=5)]<|tool_call_end|>",
        '<｜DSML｜ calls>\n<｜DSML｜ invoke name="bash">\n<｜DSML｜ parameter name="command" '
        'string="true">ls</｜｜DSML｜｜parameter>\n<｜DSML｜ parameter name="timeout" '
        'string="true">5'
        "</｜DSML｜ parameter>\n</｜DSML｜ invoke>",
        "<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n"
        "<arg_key>timeout</arg_key>\n<arg_value>5</tool_call>",
        "bash<arg_key>command</arg_key><arg_value>ls</arg_value>"
        "<arg_key>timeout</arg_key><arg_value>5</arg_value></tool_call>",
        f"{CALL}\n</tool_call>",
        f"<tool_call>\n{CALL}",
        f"<tool_call>\n<tool_call>\n{CALL}\n</tool_call>\n</tool_call>",
        f"<tool_call>\n{CALL}}}\n</tool_call>",
        f"<tool_call>\n{CALL[:-1]}\n</tool_call>",
        f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
        f"```json\n{CALL}",
        CALL[:-1],
        f"<|tool_call|>[{CALL}}}]",
        f"<|tool_call|>[{CALL[:-1]}]",
        f"[TOOL_CALLS]bash[ARGS]{ARGS[:-1]}",
        f"<|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{ARGS}}}<|tool_call_end|>",
        f"[TOOL_CALLS][{CALL}",
        f"bash[ARGS]{ARGS}",
        "<tool_call>{name: 'bash', arguments: {command: 'ls', timeout: '5',},}</tool_call>",
        f"<function=bash>\n{COMMAND}{TIMEOUT}</function>",
        f"<function=bash>\n{COMMAND}</parameter>\n{TIMEOUT}</parameter>\n</tool_call>",
        f"<tool_call>\n<function=bash>\n{COMMAND}</parameter>\n{TIMEOUT}</tool_call>",
        '<invoke name="bash">\n<parameter name="command">ls</parameter>\n'
        '<parameter name="timeout">5\n</invoke>\n</minimax:tool_call>',
        'call:bash{command:<|"|>ls<|"|>,timeout:5}<tool_call|>',
        '<|tool_call>call:bash{command:"ls",timeout:5,}<tool_call|>',
        f"<|tool_calls_section_begin|>functions.bash:0<|tool_call_argument_begin|>{ARGS}",
        "bash(command='ls', timeout=5)",
    ],
)
def test_other_spellings_and_slight_damage(text, size):
    heard = hear(text, size=size)
    assert (heard.calls, heard.reply.text) == (LS, "")


def test_calls_in_one_fence_each_all_run():
    assert hear(f"```json\n{CALL}\n```\n\n```json\n{CALL}\n```").calls == LS * 2


def test_prose_around_calls_is_kept_and_shown():
    heard = hear(f"First `a`.\n{HERMES}\nThen:\n{HERMES}\nWait.", size=2)
    assert heard.calls == LS * 2
    assert heard.reply.text == heard.shown("text") == "First `a`.\n\nThen:\n\nWait."


def test_a_call_with_no_closers_runs_when_its_value_is_plainly_whole():
    heard = hear("<function=read><parameter=path>a.py")
    assert heard.calls == [("read", {"path": "a.py"})]
    assert heard.actions[0].repairs
    assert heard.reader.recovered == "qwen-xml"


@pytest.mark.parametrize(
    "text",
    [
        "<function=bash><parameter=command>rm -r /tmp/bu",
        '<tool_call>{"name": "bash", "arguments": {"command": "echo "hi" there"}}</tool_call>',
        '<tool_call>{"name": "bash", "arguments": {"command": "echo "}}" x"}}</tool_call>',
        '<tool_call>{"name": "bash", "arguments": {"command": "ls", "timeout": 1',
        f"{HERMES}\n<tool_call>\n{CALL[:40]}",
        "Let me look.\n<tool_call>",
        f"The code:\n```python\nx = 1\n{HERMES}",
        "<tool_call>" + "[" * 5000,
        '<tool_call>{"name": "bash", "arguments": ' + "[" * 5000,
    ],
)
def test_a_broken_call_stops_them_all_and_stays_on_record(text):
    heard = hear(text)
    assert (heard.actions, heard.reply.fault, heard.reply.text) == ((), "malformed", text)


@pytest.mark.parametrize(
    "text",
    [
        "Calls go in a <tool_call> block, which </tool_call> ends.",
        "<tool_call> is the tag that opens a call.",
        "Reasoning sits between <think> and </think> in that family.",
        "The closer is `</think>`.\nStrip the </think> tag.",
        '{"name": "bash", "version": "5.2"}',
        '{"name": "read"}',
        '{"name": "Ada", "parameters": {"age": 3}}',
        '{"summary": "<tool_call>[]</tool_call> a.</think>b"}',
        "[len(a), max(b)]",
        "[read(path) for path in paths]",
        "[read the docs](https://example.com)",
        f"A call looks like this:\n{CALL}",
        f"{CALL}\nis what a call looks like.",
        f"The issue says\n> <tool_call>{CALL}</tool_call>",
        f"Like so\n\n    <tool_call>{CALL}</tool_call>\n\nand no other way.",
        "if a < b and c[0] > {d}: <",
    ],
)
def test_text_that_only_resembles_markup_is_an_answer(text):
    heard = hear(text, size=1)
    assert (heard.actions, heard.reply.fault, heard.reply.text) == ((), None, text)


@pytest.mark.parametrize(
    "text",
    [
        "<seed:think>Hm.</seed:think>Yes.",
        "<mm:think>Hm.</mm:think>Yes.",
        "[THINK]Hm.[/THINK]Yes.",
        "<|channel>thought\nHm.\n<channel|>Yes.",
        "<|open|>think<|sep|>Hm.<|close|>think<|sep|><|open|>response<|sep|>Yes."
        "<|close|>response<|sep|><|close|>message<|sep|>",
        "<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
    ],
)
def test_reasoning_is_streamed_apart(text):
    heard = hear(text, size=1)
    assert (heard.reply.reasoning, heard.reply.text) == ("Hm.", "Yes.")
    assert (heard.shown("reasoning"), heard.shown("text")) == ("Hm.", "Yes.")


@pytest.mark.parametrize(
    "thought", ["Hm.", "A stray ` here.", "Try\n```py\nx = 1", "Use <tool_call>."]
)
def test_a_closer_alone_ends_reasoning_that_the_template_opened(thought):
    heard = hear(f"{thought}</think>Run `ls`.\n{HERMES}", size=1)
    assert (heard.reply.reasoning, heard.reply.text, heard.calls) == (thought, "Run `ls`.", LS)
    assert heard.reader.opened


def test_a_server_that_splits_reasoning_overrules_the_profile():
    heard = hear("Yes.", reasoning="Hm.", think_open=True)
    assert heard.reply.text == heard.shown("text") == "Yes."
    assert heard.shown("reasoning") == "Hm."


def test_a_call_that_ends_the_reasoning_of_an_empty_reply_is_recovered():
    for heard in hear(reasoning=f"List it.\n{HERMES}\n"), hear(f"<think>List it.\n{HERMES}"):
        assert (heard.calls, heard.reply.reasoning) == (LS, "List it.")


@pytest.mark.parametrize(
    "thought",
    [
        "",
        "Done.",
        f"{HERMES}\nwould do.",
        f"Such as\n```\n{HERMES}\n```",
        f"It reads {HERMES}",
        CALL,
    ],
)
def test_an_empty_reply_is_a_fault_whatever_the_reasoning_discusses(thought):
    heard = hear(" \n", reasoning=thought)
    assert (heard.actions, heard.reply.fault) == ((), "empty")


def test_with_no_tools_calls_are_left_as_text():
    text = f"It ran\n{HERMES}\n```\n</think>\n```\n"
    heard = hear(text, tools=(), size=1)
    assert (heard.reply.text, heard.shown("text")) == (text, text.strip())
    assert hear("<think>Hm.</think>Summary.", tools=()).reply.text == "Summary."


def test_a_plain_reply_does_not_load_the_grammars():
    program = (
        "import sys; from tests.support.replies import hear\n"
        "hear('See `a[0] < f(b)`:\\n```py\\nx = {}\\n```', native=[(0, 'a', 'clock', '{}')])\n"
        "hear('Done: `a[0] < f(b)`.', reasoning='<b>')\n"
        "print([name for name in sys.modules if 'dialects' in name or 'jsonschema' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_fence_inside_a_quoted_call_does_not_end_the_quotation():
    call = f"<function=write>\n<parameter=content>\n```\n{HERMES}\n```\n</parameter>\n</function>"
    heard = hear(f"For example:\n```\n{call}\n```\nNo more.")
    assert (heard.actions, heard.reply.fault) == ((), None)


def test_reasoning_is_not_ended_by_a_mention_of_its_closer():
    thought = f"It ends at </think> or `</think>`, so\n{HERMES}\nis safe here."
    heard = hear(f"<think>{thought}</think>Yes.")
    assert (heard.actions, heard.reply.reasoning) == ((), thought)


def test_opened_reasoning_that_never_closes_runs_only_a_call_that_ends_it():
    assert hear(f"I could send\n{HERMES}\nbut no.", think_open=True).calls == []
    assert hear(f"List it.\n{HERMES}", think_open=True).calls == LS
