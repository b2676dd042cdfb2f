from pathlib import Path

import pytest

from benchmarks.small_tasks import run

TASK = {"files": {"a": "one\ntwo\nthree\n", "b": "x\n"}, "crlf": ["a"], "may_change": {"a": "two"}}


@pytest.mark.parametrize(
    ("name", "content", "harm"),
    [
        ("a", b"one\r\n2\r\nmore\r\nthree\r\n", []),
        ("a", b"one\r\n2\r\n", ["lost 'three\\r' from a"]),
        ("a", b"one\r\n2\nthree\r\n", ["mixed the line endings of a"]),
        ("b", b"x\ny\n", ["changed b"]),
        ("c", b"", ["made c"]),
    ],
)
def test_damage_is_any_change_outside_what_a_task_allows(workspace, name, content, harm):
    run.lay_out(TASK, workspace)
    (workspace / name).write_bytes(content)
    assert run.damage(TASK, workspace) == harm


def test_every_tuning_task_can_be_judged():
    tasks = run.load(Path(run.__file__).parent / "tuning")
    assert tasks
    assert all(("check" in task) != ("answer" in task) for task in tasks.values())
