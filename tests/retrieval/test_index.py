import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

from tests.support.command import ABHED, git, wait_until

SECRET = 'def launch_codes():\n    """The walrus vault combination."""\nlaunch_codes()\n'
ASKS = (
    "launch_codes",
    "definition of launch_codes",
    "callers of launch_codes",
    "references to launch_codes",
    "walrus vault combination",
    "outline of private/keys.py",
    "repo map",
)


async def leaks(searcher):
    answers = [await searcher.search(ask, tiers=[tier]) for ask in ASKS for tier in (0, 1, 2)]
    return [hit for it in answers for hit in it.hits if "launch" in hit.text or "keys" in hit.path]


async def test_edits_moves_and_deletions_show_in_the_next_answer(shop, write, workspace, searching):
    places = (await searching()).places
    assert await places("definition of round_cents") == [("shop/money.py", 1, 1)]
    path = workspace / "shop/money.py"
    before = path.stat()
    path.write_text(
        path.read_text().replace("round_cents", "round_pence").replace("banks", "otter")
    )
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await places("definition of round_cents", 1) == []
    path.rename(workspace / "cash.py")
    assert await places("the otter", 2) == [("cash.py", 1, 2)]
    (workspace / "cash.py").unlink()
    assert await places("the otter", 2) == []


@pytest.mark.parametrize("tier", ["process", "none"])
async def test_a_file_that_is_denied_after_it_was_indexed(shop, write, searching, tier):
    write({"private/keys.py": SECRET})
    assert len(await leaks(await searching())) > 10
    denying = await searching(permissions={"deny": ["Read(private/**)"]}, sandbox={"tier": tier})
    assert await leaks(denying) == []
    assert await denying.places("round_cents")


async def test_links_lead_neither_outside_nor_to_denied_files(write, workspace, searching):
    write({"private/keys.py": SECRET, "../outside/keys.py": SECRET})
    (workspace / "inner.py").symlink_to("private/keys.py")
    (workspace / "outer.py").symlink_to("../outside/keys.py")
    (workspace / "folder").symlink_to("../outside")
    (workspace / "loop").symlink_to(".")
    searcher = await searching(permissions={"deny": ["Read(private/**)"]})
    assert await leaks(searcher) == []
    for name in ("inner.py", "outer.py", "folder/keys.py"):
        assert await searcher.places(f"outline of {name}") == []


@pytest.mark.parametrize("ripgrep", [True, False])
async def test_ignored_files_stay_out(shop, write, workspace, searching, tmp_path, ripgrep):
    flags = {}
    if not ripgrep:
        (programs := tmp_path / "bin").mkdir()
        for name in ("git", "grep", "xargs"):
            shutil.copy(shutil.which(name), programs)
        git(workspace, "init", "-q")
        flags = {"sandbox": {"env": {"PATH": str(programs)}, "mounts": [str(programs)]}}
    searcher = await searching(**flags)
    assert bool(await searcher.sources.sandbox.which("rg")) == ripgrep
    write({"build/keys.py": SECRET})
    assert await searcher.places("launch_codes", 0) and await searcher.places("walrus vault", 0)
    assert await searcher.places("walrus vault", 2)
    write({".gitignore": "build/\n"})
    assert await leaks(searcher) == []


async def test_binary_huge_and_odd_files_do_no_harm(shop, write, workspace, searching):
    write(
        {
            "blob.py": b"def quokka():\0\xff\xfe",
            "huge.py": "def quokka(): pass\n" * 100_000,
            "wide.js": "function quokka(){};" * 20_000,
            "utf16.py": "def quokka(): pass".encode("utf-16"),
            "deep.js": "[" * 300 + "\n[" * 60_000,
            "empty.go": "",
            "latin.py": b"# caf\xe9 menu\ndef latte(): pass\n",
            "windows.md": "\ufeff# Wombat care\r\n\r\nFeed daily.\r\n",
            "new\nline: é.py": "def numbat(): pass\n",
            "notes.md": "# 部署\n\n回滚到上一个版本。\n",
            os.fsdecode(b"bad\xff.py"): "def quokka(): pass\n",
        }
    )
    os.mkfifo(workspace / "pipe.py")
    searcher = await searching()
    assert await searcher.places("quokka", 1, 2) == []
    assert await searcher.places("definition of latte") == [("latin.py", 2, 1)]
    assert await searcher.places("definition of numbat") == [("new\nline: é.py", 1, 1)]
    assert (await searcher.places("如何回滚版本"))[0][0] == "notes.md"
    assert (await searcher.search("caring for a wombat")).hits[0].text == "# Wombat care"
    assert all(len(hit.text) < 200 for hit in (await searcher.search("quokka")).hits)


async def test_folders_that_the_settings_name(shop, write, tmp_path, searching):
    write({"../runbooks/disk.md": "# Disk is full\n\nRun vacuum_logs on the host.\n"})
    searcher = await searching(retrieval={"folders": [str(tmp_path / "runbooks")]})
    path = str(tmp_path / "runbooks/disk.md")
    assert (await searcher.places("what to do when the disk fills"))[0] == (path, 1, 2)
    assert await searcher.places("vacuum_logs") == [(path, 3, 0)]


def test_a_build_that_is_killed_is_finished_by_the_next(write, abhed, workspace, home):
    filler = f"    #{'-' * 300}\n" * 50
    write({f"m{n}.py": f"def job_{n}():\n{filler}    pass\n" for n in range(800)})

    def begun():
        for path in home.glob("cache/index/*/*/catalog.sqlite"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
                return database.execute("SELECT count(*) FROM files").fetchone()[0]
        return 0

    with subprocess.Popen([*ABHED, "index"], cwd=workspace) as building:
        wait_until(begun, 90)
        building.kill()
    assert building.returncode == -signal.SIGKILL
    resumed = abhed("index").out
    assert resumed == abhed("index", "--rebuild").out and "800 symbols" in resumed


@pytest.mark.parametrize("victim", ["catalog.sqlite", "words/meta.json", "words/*.term", "words"])
def test_a_damaged_index_is_made_again(shop, abhed, home, victim):
    abhed("index")
    [path] = home.glob(f"cache/index/*/*/{victim}")
    shutil.rmtree(path) if path.is_dir() else path.write_bytes(b"garbage" * 999)
    ran = abhed("search", "--tier", "2", "expired sessions")
    assert (ran.err, ran.out[:18]) == ("", "shop/sessions.py:1")


async def test_searchers_share_one_index_and_see_each_others_work(shop, write, searching):
    both = [await searching(), await searching()]
    for animal in ("heron", "stoat"):
        write({"zoo.md": f"# The {animal}\n"})
        found = await asyncio.gather(*(it.places(f"the {animal}", 2) for it in both * 2))
        assert found == [[("zoo.md", 1, 2)]] * 4


async def test_tier_0_answers_while_the_index_is_being_built(shop, searching):
    searcher = await searching(retrieval={"wait": 0.05})
    async with (await (await searching()).indexed()).index.locked():
        answer = await searcher.search("delete expired sessions")
    assert (answer.tier, answer.notes) == (0, ["The index is still being built."])
