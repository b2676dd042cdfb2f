"""A real headless Neovim drives the real command."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import ABHED
from tests.support.model_server import bash, call
from tests.support.programs import program

SAVED = "first = 0\n\ntotal = 1 - 2\n"
UNSAVED = "unsaved = 'é😀'"
FIX = call("edit", path="a.py", old="1 - 2", new="1 + 2")


@pytest.fixture
def neovim(abhed, workspace, tmp_path):
    def drive(action, *flags, **job):
        (workspace / "a.py").write_text(SAVED)
        job |= {"action": action, "report": str(tmp_path / "report.json")}
        job["command"] = [*ABHED, "lsp", *abhed.model, *flags]
        script = Path(__file__).with_name("drive.lua")
        subprocess.run(
            [
                program("nvim"),
                "--headless",
                "--clean",
                "-n",
                "a.py",
                "-c",
                f"luafile {script}",
                "+cq",
            ],
            cwd=workspace,
            env=os.environ | {"JOB": json.dumps(job), "XDG_CACHE_HOME": str(tmp_path)},
            stdin=subprocess.DEVNULL,
            check=True,
        )
        assert (workspace / "a.py").read_text() == SAVED
        return json.loads((tmp_path / "report.json").read_text())

    return drive


def test_a_fix_edits_the_unsaved_buffer_and_not_the_file(neovim, model):
    model.play(
        bash("cat a.py"), FIX, call("write", path="test_a.py", content="import a\n"), "Fixed."
    )
    seen = neovim("abhed.fix")
    assert seen["buffers"] == {
        "a.py": ["first = 0", "", "total = 1 + 2", UNSAVED],
        "test_a.py": ["import a"],
    }
    assert "wrong sum" in str(model.requests[0]) and UNSAVED in model.results()[0]
    assert seen["messages"] == ["Fixed."]
    assert (seen["progress"][0], seen["progress"][-1]) == ("begin", "end")


def test_an_approval_is_a_message_request_and_typing_meanwhile_is_kept(neovim, model):
    model.play(FIX)
    seen = neovim("abhed.tests", "--mode", "ask", typed="first = 'typed'")
    assert "+total = 1 + 2" in seen["questions"][0]
    assert seen["buffers"]["a.py"] == ["first = 'typed'", "", "total = 1 + 2", UNSAVED]


def test_a_change_to_lines_that_the_user_retyped_is_kept_aside(neovim, model):
    model.play(call("edit", path="a.py", old="first = 0", new="first = 1"))
    seen = neovim("abhed.fix", "--mode", "ask", typed="first = 'typed'")
    assert seen["buffers"]["a.py"][0] == "first = 'typed'"
    assert Path(seen["messages"][0].split()[-1]).read_text().startswith("first = 1")


def test_cancelling_changes_nothing(neovim, model):
    model.play(FIX, bash("sleep 600"))
    seen = neovim("abhed.edit", cancel="> bash sleep 600")
    assert seen["questions"] == ["Edit it how?"] and seen["buffers"]["a.py"][2] == "total = 1 - 2"


def test_explaining_only_reads_and_a_denied_file_is_never_sent(neovim, model):
    model.play(FIX, "It subtracts.")
    assert neovim("abhed.explain")["messages"] == ["It subtracts."]
    assert "Denied" in model.results()[0]
    assert "Read(a.py)" in neovim("abhed.explain", "--deny", "Read(a.py)")["messages"][0]
    assert len(model.requests) == 2
