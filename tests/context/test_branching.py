"""The strategies and subagents that work from checkpoints and copies."""

from tests.support.command import wait_until
from tests.support.model_server import bash, call, together

CHECK = 'n=$(cat failures); echo "$n failed"; test "$n" = 0'


def tries(*counts):
    for number, count in enumerate(counts):
        yield bash(f"echo {count} > failures; touch try{number}")
        yield f"Answer {number}."


def names(workspace):
    return sorted(path.name for path in workspace.iterdir())


def test_each_attempt_starts_from_the_same_files_and_conversation(abhed, model, workspace):
    model.play(*tries(3, 0))
    ran = abhed.run("go", "--strategy", "attempts", "--verify", CHECK)
    assert ran.stopped["answer"] == "Answer 1." and names(workspace) == ["failures", "try1"]
    assert len(model.requests[2]["messages"]) == 2 and "Answer 0." in str(model.requests[2])
    assert abhed("replay", ran.session, "--json").out.encode().splitlines() == model.raw_requests


def test_when_all_attempts_fail_the_best_is_left(abhed, model, workspace):
    model.play(*tries(3, 1, 2))
    ran = abhed.run("go", "--strategy", "attempts", "--verify", CHECK)
    assert ran.stopped["reason"] == "verify_failed" and names(workspace) == ["failures", "try1"]


def test_tree_goes_on_from_the_best_state_even_after_a_crash(abhed, model, workspace):
    script = list(tries(3, 5, 0))
    model.play(*script[:3], bash("touch waiting; sleep 600"), *script[3:])
    process = abhed.start("go", "--strategy", "tree", "--verify", CHECK)
    wait_until((workspace / "waiting").exists)
    process.kill()
    process.communicate()
    assert abhed.run("--continue").stopped["answer"] == "Answer 2."
    assert names(workspace) == ["failures", "try0", "try2"]
    assert "3 failed" in str(model.requests[-1]) and "try1" not in str(model.requests[-1])


def test_strategies_compose(abhed, model, workspace):
    first, second = list(tries(1, 0))[:2], list(tries(1, 0))[2:]
    model.play("Plan A.", *first, "Plan B.", *second)
    assert abhed.run("go", "--strategy", "attempts+plan", "--verify", CHECK).code == 0
    assert "Plan B." in str(model.requests[-1]) and "Plan A." not in str(model.requests[-1])


def test_conduct_holds_for_commands_too(abhed, model, home, workspace):
    (workspace / "kept").write_text("as it was")
    (home / "config.toml").write_text('[conduct]\nmax_files_changed = 1\nleave_alone = ["kept"]\n')
    model.play(bash("touch a b; sed -i s/was/is/ k*"), "Done.", bash("rm b"))
    assert abhed.run("go").code == 0 and "at most 1" in str(model.requests[2])
    assert names(workspace) == ["a", "kept"] and (workspace / "kept").read_text() == "as it was"


async def test_writers_in_their_own_copies_are_merged_as_patches(play, model, workspace):
    file = workspace / "f"
    file.write_text("".join(f"line {n}\n" for n in range(1, 10)))

    def reply(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return "Done."
        line = last["content"][-1]
        if line == "9":
            file.write_text(file.read_text().replace("line 9", "the user's"))
        return bash(f"sed -i 's/line {line}/agent/' f")

    model.otherwise = reply
    results = await play(together(*(call("task", prompt=n, agent="patch") for n in "159")))
    lines = file.read_text().splitlines()
    assert (lines[0], lines[4], lines[8]) == ("agent", "agent", "the user's")
    assert ["conflict" in result for result in results] == [False, False, True]
