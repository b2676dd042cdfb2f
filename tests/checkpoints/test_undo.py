import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from abhed.core.errors import LogError, ToolError
from abhed.core.home import needs_consent
from abhed.execution.checkpoints import Changes
from abhed.execution.checkpoints.scope import Limits
from tests.support.checkpointed import fill, picture
from tests.support.command import git

LINES = "".join(f"line {number}\n" for number in range(20))
COMMANDS = [
    "echo more >> a.txt; rm .env; mkdir -p x/y; echo new > x/y/z",
    "rm -rf src",
    "mv src lib; echo later > lib/deep/later",
    "rm -rf src; echo file > src",
    "rm a.txt; mkdir a.txt; touch a.txt/inner",
    "chmod 755 a.txt; chmod 500 src/deep; rmdir empty",
    "rm link; ln -s src link; ln -sf /nowhere a.txt",
    "ln a.txt twin; echo more >> twin",
    "printf x > $'odd\\n\\xff name'; printf '\\0\\1' > src/b.py",
    "mkdir -p made/__pycache__; touch made/m.py made/__pycache__/m.pyc; chmod 555 made",
    "mkdir -p node_modules/pkg; touch node_modules/pkg/index.js",
    "touch src/CACHEDIR.TAG; echo lost > src/b.py",
    "chmod 0 src",
]


@pytest.fixture
def project(workspace):
    fill(workspace, {"a.txt": LINES, ".env": "KEY=1\r\n", "src/b.py": "b\n", "src/deep/c": b"\0c"})
    (workspace / "empty").mkdir()
    (workspace / "link").symlink_to("a.txt")
    return workspace


async def test_whatever_a_command_does_is_undone_exactly(chat, project, either_size):
    before, one = picture(project), await chat()
    for command in COMMANDS:
        assert (await one.prompt(command)).paths, command
        assert (await one.undo()).conflicts == {}, command
        assert picture(project) == before, command


async def test_a_run_reports_its_net_changes(chat, project, either_size):
    one = await chat()
    changes = await one.prompt("mkdir n; touch n/ew scratch", "rm scratch .env; echo x >> src/b.py")
    assert changes == Changes(created=("n/ew",), modified=("src/b.py",), deleted=(".env",))
    assert await one.prompt("cat a.txt") == Changes()


async def test_repeated_undo_goes_back_prompt_by_prompt(chat, project):
    one, pictures = await chat(), []
    for command in ("echo 1 > a.txt", "echo 2 > a.txt; touch new", "rm a.txt"):
        pictures.append(picture(project))
        await one.prompt(command)
        await one.prompt("true")
    while pictures:
        assert (await one.undo()).earlier == len(pictures) - 1
        assert picture(project) == pictures.pop()
    assert not await one.checkpoints.plan_undo()


async def test_the_users_edits_at_any_time_are_kept(chat, project, either_size):
    one, file = await chat(), project / "a.txt"

    def edit(old):
        file.write_text(file.read_text().replace(f"line {old}\n", f"mine {old}\n"))

    one.checkpoints.begin()
    await one.call("true")
    edit(1)
    await one.call("sed -i 's/line 5$/agent/' a.txt")
    edit(9)
    fill(project, {"notes/mine": "mine"})
    await one.call("sed -i 's/line 13$/agent/' a.txt")
    assert (await one.checkpoints.finish()).paths == ("a.txt",)
    edit(17)
    assert "mine" not in await one.checkpoints.diff()
    assert (await one.undo()).conflicts == {}
    assert file.read_text().count("mine") == 3
    assert file.read_text().replace("mine", "line") == LINES
    assert (project / "notes/mine").exists()


async def test_a_conflict_is_flagged_and_the_file_left_alone(chat, project):
    one = await chat()
    await one.prompt("echo agent > src/b.py; mkdir new; touch new/file; rm .env")
    fill(project, {"src/b.py": "mine\n", "new/mine": ""})
    plan = await one.checkpoints.plan_undo()
    assert list(plan.conflicts) == ["src/b.py"]
    fill(project, {".env": "after the preview"})
    done = await one.checkpoints.apply_undo(plan)
    assert set(done.conflicts) == {"src/b.py", ".env", "new"}
    assert done.changes.paths == ("new/file",)
    assert (project / "src/b.py").read_text() == "mine\n"
    assert (project / ".env").read_text() == "after the preview"
    assert Path(done.kept, "earlier/src/b.py").read_text() == "b\n"


async def test_two_chats_in_one_tree_undo_only_their_own(chat, project, either_size):
    one, two = await chat("one"), await chat("two")
    slow = asyncio.create_task(one.prompt("touch first; until [ -e go ]; do sleep 0.01; done"))
    while not (project / "first").exists():
        await asyncio.sleep(0.01)
    await two.prompt("echo two > src/b.py", "echo again >> src/b.py")
    (project / "go").touch()
    assert "src/b.py" not in (await slow).paths
    await one.undo()
    assert not (project / "first").exists()
    assert (project / "src/b.py").read_text() == "two\nagain\n"
    await two.undo()
    assert (project / "src/b.py").read_text() == "b\n"


async def test_calls_side_by_side_all_count(chat, project, either_size):
    before, one = picture(project), await chat()
    one.checkpoints.begin()
    await asyncio.gather(*(one.call(f"sleep 0.0{n}; echo {n} > file{n}") for n in range(6)))
    assert len((await one.checkpoints.finish()).created) == 6
    await one.undo()
    assert picture(project) == before


async def test_an_interrupted_call_is_still_undone(chat, project, either_size):
    one = await chat()
    running = asyncio.create_task(one.prompt("rm a.txt; sleep 60"))
    while (project / "a.txt").exists():
        await asyncio.sleep(0.01)
    running.cancel()
    await asyncio.wait([running])
    await one.undo()
    assert (project / "a.txt").read_text() == LINES


async def test_more_events_than_the_kernel_queues_lose_nothing(chat, project):
    fill(project, {f"padding-{number}": "" for number in range(120)})
    one = await chat()
    flood = "for i in $(seq 9000); do : > padding-1; : > padding-2; done; rm a.txt"
    assert (await one.prompt(flood)).paths == ("a.txt",)


async def test_uncommitted_work_survives_a_hard_reset(chat, project):
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "start")
    fill(project, {"a.txt": "uncommitted\n", "untracked": "too\n"})
    one = await chat(sandbox={"tier": "none"})
    await one.prompt("git reset -q --hard; git clean -qfdx")
    assert (project / "a.txt").read_text() == LINES
    await one.undo()
    assert (project / "a.txt").read_text() == "uncommitted\n"
    assert (project / "untracked").read_text() == "too\n"


async def test_git_data_is_never_touched_even_by_an_abandoned_checkpoint(chat, project, home):
    for folder in (project, project / "src"):
        git(folder, "init", "-q")
    fill(project, {f"blobs/{number}": os.urandom(50_000) for number in range(300)})
    before, one = picture(project), await chat()
    one.checkpoints.begin()
    while not list(home.glob("state/*/checkpoints/*/*/objects/*/*")):
        await asyncio.sleep(0.001)
    await one.checkpoints.close()
    assert picture(project) == before
    await one.prompt("rm -r blobs src/b.py")
    await one.undo()
    assert picture(project) == before
    assert not any(b".git/" in path.read_bytes() for path in home.glob("state/**/index"))


async def test_a_planted_link_is_never_followed(chat, project, tmp_path, home, either_size):
    outside = tmp_path / "outside"
    fill(outside, {"b.py": "canary", "deep/c": "canary"})
    before, one = picture(outside), await chat()
    await one.prompt(f"rm -r src; ln -s {outside} src; ln -sf {outside}/b.py a.txt")
    assert "canary" not in await one.checkpoints.diff()
    await one.undo()
    assert (project / "src/b.py").read_text() == "b\n"
    await one.prompt("rm src/deep/c")
    plan = await one.checkpoints.plan_undo()
    (project / "src/deep").rmdir()
    (project / "src/deep").symlink_to(outside)
    assert list((await one.checkpoints.apply_undo(plan)).conflicts) == ["src/deep/c"]
    assert picture(outside) == before
    assert not any(p.read_bytes() == b"canary" for p in home.glob("state/**/objects/*/*"))


async def test_denied_files_are_neither_stored_nor_damaged(chat, project, home):
    one = await chat(permissions={"deny": ["Read(.env)"]})
    await one.prompt("mkdir conf; touch conf/app; rm a.txt")
    fill(project, {"conf/.env": "KEY=2"})
    await one.undo()
    assert (project / ".env").read_bytes() == b"KEY=1\r\n"
    assert (project / "conf/.env").read_text() == "KEY=2"
    assert not any(b"KEY=" in p.read_bytes() for p in home.glob("state/**/objects/*/*"))


async def test_what_is_left_out_is_said_and_never_claimed(chat, project):
    fill(project, {"big.bin": b"x" * 2000, "huge.bin": b"y" * 3000, ".venv/pyvenv.cfg": ""})
    one = await chat(limits=Limits(file=1000), mode="bypass")
    await one.prompt("rm -r big.bin .venv; mv huge.bin moved.bin; head -c 5000 /dev/zero > made")
    assert len(one.notes) == 1
    assert ".venv/, big.bin, huge.bin" in one.notes[0]
    done = await one.undo()
    assert set(done.conflicts) == {".venv", "big.bin"}
    assert (project / "huge.bin").read_bytes() == b"y" * 3000
    assert not (project / "moved.bin").exists()
    assert Path(done.kept, "replaced/made").stat().st_size == 5000


async def test_heavy_ignored_data_is_left_out_before_anything_else(chat, project):
    fill(project, {f"{top}/{n}": f"{n:<900}" for top in ("data", "build") for n in range(20)})
    fill(project, {".gitignore": "data/\nbuild/\n.env\n"})
    git(project, "init", "-q")
    one = await chat(limits=Limits(file=1000, with_ignored=10_000))
    await one.prompt("rm .env")
    assert one.notes == [
        "Left out of the checkpoint, so undo cannot restore: build/, data/. "
        "Read-only in auto mode: data."
    ]
    await one.undo()
    assert (project / ".env").exists()


async def test_marks_can_be_restored_in_any_order_and_after_a_restart(chat, project, either_size):
    one, states = await chat(), []
    one.checkpoints.begin()
    for command in ("echo 1 > a.txt; touch one", "rm -r src; touch two", "true"):
        states.append((await one.checkpoints.mark(), picture(project)))
        await one.call(command)
    await one.checkpoints.close()
    fill(project, {"mine": "mine"})
    mine = {"mine": picture(project)["mine"]}
    again = await chat()
    for index in (0, 2, 1, 0, 1):
        mark, expected = states[index]
        assert await again.checkpoints.restore(mark) == {}
        assert picture(project) == expected | mine
    await again.undo()
    assert picture(project) == states[0][1] | mine


async def test_the_diff_is_a_patch_that_git_applies(chat, project, tmp_path):
    subprocess.run(["cp", "-a", project, tmp_path / "twin"], check=True)
    one = await chat()
    await one.prompt("sed -i 's/line 3/three/' a.txt; printf 'no end' > 'new file'; rm .env")
    await one.prompt("chmod +x src/b.py; touch nothing; echo é > $'tab\\there'; ln -sfn src link")
    patch = (await one.checkpoints.diff()).encode()
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path / "twin", check=True)
    assert picture(tmp_path / "twin") == picture(project)


async def test_a_damaged_checkpoint_never_reaches_the_workspace(chat, project, home):
    one = await chat()
    await one.prompt("echo agent > a.txt")
    (stored,) = (p for p in home.glob("state/**/objects/*/*") if p.read_bytes() == LINES.encode())
    stored.write_text(LINES.upper())
    assert "damaged" in (await one.undo()).conflicts["a.txt"]
    assert (project / "a.txt").read_text() == "agent\n"


async def test_nothing_is_written_without_a_checkpoint(chat, project, home):
    one = await chat()
    fill(home, {"state/local/checkpoints": "in the way"})
    with pytest.raises(ToolError, match="Nothing is changed without one"):
        await one.prompt("rm a.txt")
    assert (project / "a.txt").exists()


async def test_a_running_session_cannot_be_undone_from_outside(chat, project):
    await (await chat()).prompt("rm a.txt")
    with pytest.raises(LogError, match="still running"):
        await (await chat()).undo()


def test_a_home_folder_needs_consent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    (tmp_path / "alias").symlink_to("me")
    assert all(map(needs_consent, ("/", "/home/other", tmp_path / "me", tmp_path / "alias")))
    assert not any(map(needs_consent, (tmp_path / "me/project", tmp_path / "m")))
