import pytest

from abhed.core.errors import SettingsError
from tests.support.model_server import bash, call


def write(path):
    return call("write", path=path, content="x")


async def test_read_before_edit(play, workspace):
    (workspace / "f").write_text("a")
    edit = call("edit", path="f", old="a", new="b")
    refused, _, done = await play(
        edit, call("read", path="./f"), edit, conduct={"read_before_edit": True}
    )
    assert "Read this file" in refused and "Changed" in done


async def test_plan_first(play):
    refused, _, done = await play(
        write("f"), call("plan", text="- write"), write("f"), conduct={"plan_first": True}
    )
    assert "plan tool" in refused and "Created" in done


async def test_files_to_leave_alone_and_a_limit_on_the_rest(play, workspace):
    rules = {"leave_alone": ["tests/", "*.lock"], "max_files_changed": 2}
    await play(*map(write, ["a/../tests/t", "sub/x.lock", "a", "b", "c", "a"]), conduct=rules)
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b"]


def test_a_breach_is_on_record_and_the_check_must_pass(abhed, model, home):
    (home / "config.toml").write_text(
        '[conduct]\nleave_alone = ["a"]\ncheck_before_finish = "test -e b"\n'
    )
    model.play(write("a"), "Done.", write("b"))
    ran = abhed.run("go")
    assert ran.events("decision")[0]["rule"] == "conduct.leave_alone"
    assert [each["by"] for each in ran.events("action")] == ["model", "harness"] * 2
    assert ran.code == 0


async def test_the_plan_strategy_reads_first(play, workspace):
    early, *_ = await play(
        bash("touch early"), call("plan", text="- touch"), "Plan.", bash("touch late"),
        strategy="plan",
    )  # fmt: skip
    assert "still planning" in early and [path.name for path in workspace.iterdir()] == ["late"]


def test_a_task_class_chooses_the_strategy(abhed, model, home):
    (home / "config.toml").write_text('[task_classes.big]\nstrategy = "plan"\n')
    assert abhed.run("go", "--task-class", "big").events()[0]["setup"]["strategy"] == "plan"
    assert "There are: big" in abhed.run("go", "--task-class", "small").err


@pytest.mark.parametrize(("name", "advice"), [("tree", "--verify"), ("react+plan", "joined by")])
async def test_a_bad_strategy_is_refused_at_once(opened, name, advice):
    with pytest.raises(SettingsError, match=advice):
        async with opened(strategy=name):
            pass
