"""Every way in which a run can end, through the real command."""

import signal

import pytest

from abhed.core.events import EXIT_CODES
from tests.support.command import Ran, wait_until
from tests.support.model_server import Raw, Turn, bash, call, together


def ended(ran, reason):
    assert (ran.stopped["type"], ran.stopped["reason"]) == ("stopped", reason), ran.stopped
    assert ran.code == EXIT_CODES[reason]
    return ran.stopped["detail"]


def test_each_reason_has_its_own_code():
    assert len(set(EXIT_CODES.values())) == len(EXIT_CODES) == 15


def test_only_the_answer_goes_to_stdout_and_the_account_comes_from_the_log(abhed, model):
    model.play(
        call("write", path="gone", content="x"),
        bash("mv gone a.txt; python3 -c \"open('AGENTS' '.md', 'w')\"; exit 4"),
    )
    model.play("All tests pass.")
    ran = abhed("run", *abhed.model, "go")
    assert (ran.code, ran.out) == (0, "All tests pass.\n")
    assert "Files changed: a.txt\n" in ran.err and "exit 4 (exit code 4)" in ran.err


def test_events_are_numbered_lines(abhed, model):
    model.play(bash("echo hi", timeout=5))
    ran = abhed.run("go")
    ended(ran, "completed")
    assert [event["seq"] for event in ran.events()] == list(range(1, len(ran.events()) + 1))
    (action,) = ran.events("action")
    assert (action["tool"], action["arguments"]) == ("bash", {"command": "echo hi", "timeout": 5})
    assert ran.events("observation")[0]["provenance"] == {"source": "bash", "trust": "untrusted"}
    assert abhed("log", ran.session, "--json").out == ran.out


@pytest.mark.parametrize(
    ("flags", "reason"), [(("--max-turns", 3), "max_turns"), (("--max-tokens", 9000), "budget")]
)
def test_a_limit_stops_the_run_and_it_can_go_on(abhed, model, flags, reason):
    model.otherwise = lambda body: bash(f"echo {len(body['messages'])}")
    ran = abhed.run("go", *flags)
    ended(ran, reason)
    spent = sum(each["usage"]["prompt"] + each["usage"]["output"] for each in ran.events("reply"))
    assert len(model.requests) == 3 if reason == "max_turns" else 5000 < spent <= 9000
    model.otherwise = "Done."
    ended(abhed("run", "--json", "--continue"), "completed")


def test_the_deadline_cuts_a_command_short(abhed, model):
    model.play(bash("sleep 600"))
    ended(abhed.run("go", "--timeout", 2), "deadline")


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "shutdown")]
)
def test_a_signal_closes_the_connection(abhed, model, number, reason):
    model.play(Turn(" ".join(map(str, range(9000))), piece=5, pause=0.02))
    process = abhed.start("go")
    wait_until(lambda: model.requests)
    process.send_signal(number)
    out = process.communicate()[0]
    ended(Ran(process.returncode, out, ""), reason)
    assert model.hung_up.wait(10)


def test_an_approval_with_nobody_there_blocks_but_the_work_goes_on(abhed, model, workspace):
    (workspace / "f").write_text("text\n")
    model.play(bash("touch made"), call("read", path="f"))
    ended(abhed.run("go", "--mode", "ask"), "blocked")
    assert "Nobody" in model.results()[0] and "text" in model.results()[1]
    assert not (workspace / "made").exists()


def test_a_denied_call_does_not_end_the_run(abhed, model, workspace):
    model.play(call("write", path="f", content=""))
    ended(abhed.run("go", "--mode", "plan"), "completed")
    assert "Denied" in model.results()[0] and not (workspace / "f").exists()


@pytest.mark.parametrize("commands", [["echo a"], ["echo a", "echo b"], ["seq 1000"]])
def test_a_loop_gets_a_warning_and_then_a_stop(abhed, model, commands):
    model.play(*map(bash, commands * 20))
    ended(abhed.run("go"), "stuck")
    assert len(model.requests) == 5 * len(commands)
    assert "repeating yourself" in model.results()[3 * len(commands) - 1]


async def test_progress_is_not_a_loop(play):
    moves = [bash(f"touch {n}; mv {n} m{n}") for n in range(30)]
    results = await play(*moves, *[bash("echo >> log"), bash("wc -l log")] * 8)
    assert len(results) == 46 and not any("repeating" in result for result in results)


def test_empty_replies_are_retried_and_then_fail(abhed, model):
    model.play(Turn(), Turn(reasoning="hm"), "Found it.")
    assert abhed.run("go").stopped["answer"] == "Found it."
    model.otherwise = Turn()
    assert "empty" in ended(abhed.run("go"), "model_error")


def test_a_cut_call_never_runs(abhed, model, workspace):
    model.play(Turn(calls=[("bash", '{"command": "touch made')], finish="length"))
    ended(abhed.run("go"), "completed")
    assert "smaller pieces" in model.requests[1]["messages"][-1]["content"]
    assert not (workspace / "made").exists()


def test_broken_arguments_go_back_to_the_model(abhed, model):
    model.play(Turn(calls=[("bash", '{"command": "ls')]))
    ran = abhed.run("go")
    assert ran.events("action")[0]["raw"] == '{"command": "ls'
    assert model.requests[1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "Not run" in model.results()[0]


def test_a_claim_with_no_call_is_nudged_once(abhed, model):
    model.otherwise = "I ran the tests and they pass."
    ended(abhed.run("go"), "completed")
    assert len(model.requests) == 2


def test_a_server_error_is_shown(abhed, model):
    model.play(Raw(b'{"error": {"message": "no such model"}}', 404))
    assert "no such model" in ended(abhed.run("go"), "model_error")


def test_a_failing_check_goes_back_a_bounded_number_of_times(abhed, model):
    check = "test -e made || { echo not there; false; }"
    model.play("Done.", together(bash("touch made; cd /")), "Really.")
    assert abhed.run("go", "--verify", check).stopped["answer"] == "Really."
    assert "not there" in model.requests[1]["messages"][-1]["content"]
    ended(abhed.run("go", "--verify", "false", "--mode", "ask"), "verify_failed")
    assert len(model.requests) == 3 + 4


def test_the_answer_is_held_to_a_schema(abhed, model, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('\ufeff{"type": "object", "required": ["n"]}')
    model.play("{}", '```json\n{"n": 1}\n```')
    assert abhed.run("go", "--output-schema", schema).stopped["answer"] == '{"n": 1}'
    assert "not JSON" in ended(abhed.run("go", "--output-schema", schema), "invalid_output")


def test_instructions_that_overfill_the_window_are_named(abhed, model, workspace):
    (workspace / "ABHED.md").write_text("A rule.\n" * 5000)
    assert "ABHED.md" in ended(abhed.run("go", "--context-window", 8000), "context_exhausted")
    assert not model.requests


def test_a_sandbox_that_dies_ends_the_run(abhed, model):
    model.play(bash("kill -9 $PPID"))
    ended(abhed.run("go", "--sandbox", "none", "--mode", "bypass"), "sandbox_error")


async def test_a_bug_is_an_ending_too(opened, model):
    def listener(item):
        if getattr(item, "kind", "") == "text":
            raise RuntimeError("a listener's bug")

    async with opened() as session:
        session.subscribe(listener)
        stopped = await session.run("go")
    assert stopped.reason == "internal_error" and "a listener's bug" in stopped.detail
