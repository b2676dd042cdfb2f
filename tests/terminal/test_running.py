import json
import os
import signal
import threading

from tests.support.command import wait_until
from tests.support.model_server import Raw, Turn, bash, call

ASKS = "Allow this?"
GATE = "echo wait''ing; until [ -e go ]; do sleep 0.05; done; echo finish''ed"


def test_an_edit_is_shown_before_it_is_approved(chat, model, workspace):
    (workspace / "a.py").write_text("x = 1\n")
    model.play(call("read", path="a.py"), call("edit", path="a.py", old="1", new="2"))
    terminal = chat("--mode", "ask", "change it")
    shown = terminal.wait(ASKS)
    assert "1 - x = 1" in shown and "1 + x = 2" in shown and "ask mode" in shown
    assert (workspace / "a.py").read_text() == "x = 1\n"
    terminal.keys("Enter")
    assert terminal.wait("Done.").count("1 + x = 2") == 1
    assert (workspace / "a.py").read_text() == "x = 2\n"


def test_always_saves_the_rule_that_was_shown(chat, model, workspace):
    model.play(bash("touch made"), bash("touch made"))
    terminal = chat("--mode", "ask", "go")
    rule = terminal.wait(ASKS).partition("always allow ")[2].partition(" (a)")[0]
    terminal.keys("a")
    terminal.wait("Done.")
    terminal.send("/permissions")
    assert rule.startswith("Bash(touch") and terminal.wait(f"allow {rule}")


def test_a_refusal_carries_its_message_and_escape_stops_the_run(chat, model, workspace):
    model.play(bash("touch one"), bash("touch two"))
    terminal = chat("--mode", "ask", "go")
    terminal.wait(ASKS)
    terminal.keys("m")
    terminal.wait("What should it do?")
    terminal.send("use another name")
    terminal.until(lambda shown: "$ touch two" in shown and ASKS in shown)
    assert "use another name" in model.results()[0]
    terminal.keys("Escape")
    terminal.wait("Interrupted.")
    assert not os.listdir(workspace)
    terminal.send("/continue")
    terminal.wait(ASKS)
    terminal.keys("y")
    terminal.wait("Done.")
    assert os.listdir(workspace) == ["two"]


def test_keys_meant_for_a_message_do_not_answer_a_question(chat, model, workspace):
    typing = threading.Event()
    model.play(lambda body: typing.wait(30) and bash("touch made"))
    terminal = chat("--mode", "ask", "go")
    terminal.type("say")
    typing.set()
    while "$ touch made" not in terminal.screen():
        terminal.type("y")
    terminal.type("yyay1")
    terminal.wait(ASKS)
    terminal.keys("n")
    terminal.wait("Done.")
    assert not os.listdir(workspace) and terminal.prompt().endswith("yyay1")


def test_escape_closes_the_connection_and_the_session_goes_on(chat, model):
    model.play(Turn("word " * 5000, piece=5, pause=0.02), "Second answer.")
    terminal = chat("go")
    terminal.wait("word word")
    terminal.keys("Escape")
    assert model.hung_up.wait(10)
    terminal.wait("Interrupted.")
    terminal.send("again")
    terminal.wait("Second answer.")


def test_a_correction_is_queued_edited_and_heard_at_the_next_boundary(chat, model, workspace):
    model.play(bash(GATE))
    terminal = chat("go")
    terminal.wait("│ waiting")
    terminal.send("use tabs")
    terminal.wait("queued: use tabs")
    terminal.keys("Up")
    wait_until(lambda: "use tabs" in terminal.prompt())
    terminal.keys("C-w")
    terminal.send("spaces")
    terminal.wait("queued: use spaces")
    (workspace / "go").touch()
    assert "queued:" not in terminal.wait("Done.")
    (result,) = model.results()
    assert "finished" in result and "use spaces" in result
    assert "use tabs" not in json.dumps(model.requests) and len(model.requests) == 2


def test_an_interrupt_gives_a_queued_message_back(chat, model):
    model.play(bash(GATE))
    terminal = chat("go")
    terminal.wait("│ waiting")
    terminal.send("never heard")
    terminal.wait("queued:")
    terminal.keys("Escape")
    wait_until(lambda: "never heard" in terminal.prompt())
    terminal.keys("C-c")
    terminal.send("other")
    terminal.wait("Done.")
    assert "never heard" not in json.dumps(model.requests)


def test_a_key_cycles_the_mode_and_leaving_plan_mode_shows_the_plan(chat, model, workspace):
    model.play("1. Make the file", bash("touch made"))
    terminal = chat()
    terminal.keys("BTab")
    terminal.wait("plan mode")
    terminal.send("plan it")
    terminal.wait("approve this as the plan")
    terminal.keys("BTab")
    assert terminal.wait("Carry out this plan?").count("Make the file") == 2
    terminal.keys("Escape")
    terminal.wait("plan mode")
    terminal.keys("BTab")
    terminal.wait("Carry out this plan?")
    terminal.keys("1")
    terminal.wait("Done.")
    terminal.wait("auto mode")
    assert (workspace / "made").exists()


def test_a_server_failure_is_explained_and_can_be_retried(chat, model):
    model.play(Raw(b'{"error": {"message": "no such adapter"}}', 400))
    terminal = chat("go")
    terminal.wait("no such adapter")
    terminal.send("/continue")
    terminal.wait("Done.")


def test_a_signal_ends_the_run_on_record_and_restores_the_terminal(chat, model, abhed):
    model.play(bash(GATE))
    terminal = chat("go")
    terminal.wait("│ waiting")
    shell = terminal.tmux("display", "-p", "#{pane_pid}").strip()
    with open(f"/proc/{shell}/task/{shell}/children") as children:
        os.kill(int(children.read()), signal.SIGTERM)
    terminal.wait("[exit 143]")
    assert json.loads(abhed("sessions", "--json").out)["reason"] == "shutdown"
    terminal.send("echoed")
    terminal.wait("echoed", 2)


def test_closing_the_window_ends_the_run_on_record(chat, model, abhed):
    model.play(bash(GATE))
    terminal = chat("go")
    terminal.wait("│ waiting")
    terminal.close()
    assert wait_until(lambda: json.loads(abhed("sessions", "--json").out)["reason"]) == "shutdown"
