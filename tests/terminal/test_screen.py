import re
import threading

from tests.support.model_server import Raw, Turn, bash, call, sse, together


def rules(shown):
    return [row for row in shown.split("\n") if "──" in row]


def test_a_long_reply_is_appended_to_the_scrollback_while_the_user_scrolls(chat, model, tmp_path):
    lines = [f"row {number} of the reply" for number in range(5000)]
    model.play(Turn("\n".join(lines), piece=400, pause=0.004))
    terminal, written = chat(), tmp_path / "written"
    terminal.tmux("pipe-pane", f"cat > {written}")
    terminal.send("go")
    terminal.wait("row 100 ")
    terminal.tmux("copy-mode", "-u")
    shown = terminal.until(lambda shown: "row 4999 " in shown and "esc to" not in shown)
    assert re.findall(r"row \d+ of the reply", shown) == lines and len(rules(shown)) == 2
    assert terminal.tmux("display", "-p", "#{pane_in_mode}") == "1\n"
    output = written.read_text(errors="replace")
    assert not re.search(r"\x1b\[(?:[23]J|\d*;?\d*H|\?1049h)", output)
    assert max(map(int, re.findall(r"\x1b\[(\d+)A", output))) < 10
    assert len(output) < 6 * len("".join(lines))


def test_resizing_leaves_no_debris_and_loses_nothing(chat, model):
    model.play("\n".join(f"kept {number}" for number in range(60)))
    terminal = chat("go", columns=120)
    terminal.until(lambda shown: "kept 59" in shown and "esc to" not in shown)
    terminal.type("a draft")
    terminal.wait("a draft")
    for columns in (50, 160, 30, 80):
        terminal.resize(columns)
        shown = terminal.until(lambda s, n=columns: rules(s)[-2:] == ["─" * (n - 1)] * 2)
        assert len(rules(shown)) == 2 and shown.count("a draft") == 1
        assert len(re.findall(r"kept \d+", shown)) == 60


def test_outside_text_is_never_taken_as_escapes_or_markup(chat, model, workspace):
    hostile = "[bold red]plain[/] \x1b]2;TITLE\x07 \x1b[2J &#x202e; List<String>"
    model.play(bash(f"printf '%s' '{hostile}'"), Turn(hostile, reasoning=hostile))
    terminal = chat("--mode", "ask", "go", columns=120)
    assert r"\x1b[2J" in terminal.wait("Allow this?")
    terminal.keys("y")
    shown = terminal.wait("Worked for")
    assert r"● [bold red]plain[/] \x1b]2;TITLE\x07 \x1b[2J \u202e List<String>" in shown
    assert "TITLE" not in terminal.tmux("display", "-p", "#{pane_title}")


def test_no_color_leaves_no_colour(chat, model):
    for env in ({}, {"NO_COLOR": "1"}):
        model.play(call("write", path=f"{len(env)}.py", content="x\n"), "```py\nimport os\n```")
        terminal = chat("go", env=env)
        terminal.wait("Worked for")
        codes = ";".join(re.findall(r"\x1b\[([\d;]*)m", terminal.everything("-e"))).split(";")
        assert any(re.fullmatch(r"[349][0-8]", code) for code in codes) != bool(env)


def test_the_prefill_timer_the_folded_reasoning_and_the_status_line(chat, model):
    prefilled = threading.Event()

    def reply():
        prefilled.wait(30)
        yield sse({"choices": [{"delta": {"reasoning_content": "a private thought"}}]})
        yield sse({"choices": [{"delta": {"content": "Answered."}, "finish_reason": "stop"}]})
        cached = {"prompt_tokens_details": {"cached_tokens": 4500}}
        yield sse(
            {"choices": [], "usage": {"prompt_tokens": 5000, "completion_tokens": 9} | cached}
        )
        yield sse("[DONE]")

    model.play(Raw(reply()))
    terminal = chat("--context-window", 20_000, "go")
    terminal.until(lambda shown: re.search(r"Reading \S+ tokens… [1-9]s", shown))
    prefilled.set()
    shown = terminal.wait("cache 90%")
    assert "auto mode · scripted · process sandbox · context 25% of 20k · cache 90%" in shown
    assert "Thought" in shown and "a private thought" not in shown
    terminal.keys("C-o")
    terminal.wait("a private thought")


def test_the_plan_and_running_subagents_are_shown_in_a_small_window(chat, model, workspace):
    def reply(body):
        first = len(body["messages"]) == 2
        return bash("until [ -e go ]; do sleep 0.05; done") if first else "Finished."

    tasks = (call("task", prompt=f"job {name}", agent="test") for name in "AB")
    model.play(call("plan", text="- [x] look\n- [ ] mend"), together(*tasks))
    model.otherwise = reply
    terminal = chat("go", columns=44, rows=14)
    shown = terminal.wait("└ Bash until", 2)
    assert all(each in shown for each in ("✓ look", "○ mend", "Test job A", "Test job B"))
    (workspace / "go").touch()
    shown = terminal.wait("Worked for")
    assert "○ Test" not in shown and len(rules(shown)) == 2


def test_an_answer_that_a_strategy_makes_itself_is_shown(chat, model, workspace):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    model.otherwise = "```python\ndef add(a, b):\n    return a + b\n```"
    terminal = chat("--strategy", "direct", "Fix add in calc.py: it should add.")
    answer = terminal.wait("1 file changed").partition("return a + b")[2]
    assert re.search(r"● .*calc\.py", answer)


def test_a_child_that_writes_to_stderr_does_not_tear_the_prompt(chat, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text("#!/bin/sh\n(sleep 0.5; printf 'a warning\\n\\r10%%\\r50%%' >&2) &\n")
    editor.chmod(0o755)
    terminal = chat(env={"EDITOR": editor, "VISUAL": editor})
    terminal.keys("C-g")
    shown = terminal.wait("50%")
    assert shown.index("  a warning") < shown.index("──") and len(rules(shown)) == 2
    assert terminal.prompt().startswith("› Describe")
