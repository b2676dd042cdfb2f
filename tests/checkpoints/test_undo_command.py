import json
import os
import shutil
import time
from pathlib import Path

import pytest

from abhed.execution.checkpoints.history import GRACE
from abhed.execution.checkpoints.pruning import prune
from abhed.execution.checkpoints.scope import Limits
from abhed.execution.checkpoints.store import store_folder
from tests.support.checkpointed import fill, picture
from tests.support.command import wait_until
from tests.support.model_server import call


@pytest.mark.parametrize("flags", [(), ("--copy",)])
def test_undo_previews_and_then_reverts(abhed, model, workspace, flags):
    fill(workspace, {".env": "KEY=1"})
    before = picture(workspace)
    model.play(call("bash", command="mv .env moved"), "Done.")
    assert abhed.run("Do it.", *flags).code == 0
    preview = abhed("undo")
    assert preview.code == 1
    assert "restore  .env" in preview.out
    assert (workspace / "moved").exists()
    assert abhed("undo", "--yes").code == 0
    assert picture(workspace) == before


def test_undo_works_after_a_kill_in_mid_call(abhed, model, workspace):
    fill(workspace, {"a": "a", "b": "b"})
    model.play(call("bash", command="echo x > a; touch made; sleep 60"))
    with abhed.start("Do it.") as process:
        session = json.loads(process.stdout.readline())["session"]
        wait_until((workspace / "made").exists)
        process.kill()
    time.sleep(GRACE + 0.1)
    fill(workspace, {"b": "mine"})
    assert "keep     b" in abhed("undo", session, "--yes").out
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a": "a", "b": "mine"}


async def test_the_oldest_session_is_pruned_to_fit_the_cap(chat, workspace, home):
    for session in ("old", "new"):
        fill(workspace, {"blob": (content := os.urandom(100_000))})
        one = await chat(session)
        await one.prompt("rm blob")
        await one.checkpoints.close()
    prune(home / "state/local/checkpoints/v1", Limits(storage=150_000))
    assert len([p for p in home.glob("state/**/objects/*/*") if p.stat().st_size > 9999]) == 1
    assert not await (await chat("old")).undo()
    await (await chat("new")).undo()
    assert (workspace / "blob").read_bytes() == content


async def test_a_first_version_store_still_opens(chat, workspace, home):
    sample = Path(__file__).parent / "samples/v1"
    shutil.copytree(sample, store_folder(home / "state", str(workspace)))
    await (await chat()).undo()
    assert (workspace / "note.txt").read_text() == "from version 1\n"


async def test_large_data_that_undo_cannot_restore_is_read_only_in_auto(chat, workspace):
    fill(workspace, {"data.bin": b"x" * 2000})
    one = await chat(limits=Limits(file=1000))
    one.checkpoints.begin()
    assert (await one.call("rm data.bin || echo lost > data.bin")).code != 0
    assert (workspace / "data.bin").stat().st_size == 2000
