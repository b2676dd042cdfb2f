"""Answers that need types: from real language servers, and from a real SCIP indexer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call
from tests.support.programs import NODE_MODULES, node_script, program, require

PYTHON = {
    "door.py": "class Door:\n    def close(self) -> None: ...\n",
    "file.py": "class File:\n    def close(self) -> None: ...\n",
    "main.py": "from door import Door\nfrom file import File\n\n"
    '"🚪"; Door().close()\nFile().close()\n',
}
TYPESCRIPT = {
    "tsconfig.json": "{}",
    "package.json": '{"name": "sample", "version": "1.0.0"}',
    "door.ts": "export class Door {\n  close() {}\n}\n",
    "file.ts": "export class File {\n  close() {}\n}\n",
    "main.ts": 'import { Door } from "./door"\nimport { File } from "./file"\n\n'
    "new Door().close()\nnew File().close()\n",
}


def serving(language, argv, mount):
    return {
        "retrieval": {"language_servers": {language: argv}},
        "sandbox": {"mounts": [str(mount)]},
    }


@pytest.fixture
def ty(write):
    write(PYTHON)
    path = os.path.realpath(require(shutil.which("ty", path=Path(sys.executable).parent), "ty"))
    return serving("python", [path, "server"], path)


async def test_a_server_tells_apart_two_things_of_one_name(ty, write, searching):
    places = (await searching(**ty)).places
    assert await places("definition of close at main.py:4") == [("door.py", 2, 0)]
    assert await places("references to File.close") == [("main.py", 5, 0)]
    write({"door.py": "\n\n" + PYTHON["door.py"]})
    assert await places("definition of close at main.py:4") == [("door.py", 4, 0)]


async def test_an_edit_is_told_only_of_the_errors_that_it_added(ty, write, play):
    write({"job.py": "old = undefined_before\ncount: int = 1\n"})
    _, broken, mended = await play(
        call("search", query="definition of close at main.py:4"),
        call("edit", path="job.py", old="= 1", new='= "one"'),
        call("edit", path="job.py", old='"one"', new="2"),
        **ty,
    )
    assert "line 2:" in broken and "undefined_before" not in broken
    assert "line " not in mended


async def test_a_server_that_pushes_its_diagnostics(write, workspace, searching):
    write(TYPESCRIPT)
    script = os.path.realpath(node_script("typescript-language-server/lib/cli.mjs"))
    argv = [os.path.realpath(program("node")), script, "--stdio"]
    searcher = await searching(**serving("typescript", argv, NODE_MODULES.resolve()))
    assert await searcher.places("references to Door.close") == [("main.ts", 4, 0)]
    path, clean = str(workspace / "main.ts"), TYPESCRIPT["main.ts"].encode()
    said = await searcher.servers.new_errors(path, None, clean + b"new Door().open()\n")
    assert said.startswith("line 6: Property 'open' does not exist")
    assert await searcher.servers.new_errors(path, None, clean) == ""


@pytest.mark.parametrize("tier", ["process", "none"])
async def test_a_server_cannot_change_the_workspace(write, workspace, searching, tier):
    write(PYTHON)
    servers = {"python": ["sh", "-c", "touch canary"]}
    searcher = await searching(retrieval={"language_servers": servers}, sandbox={"tier": tier})
    answer = await searcher.search("references to Door.close")
    assert answer.tier == 1 and bool(answer.notes) == (tier == "process")
    assert not (workspace / "canary").exists()


async def test_a_server_that_talks_nonsense_fails_no_edit(write, workspace, searching):
    write(PYTHON)
    servers = {"python": ["sh", "-c", r"printf 'Content-Length: 3\r\n\r\n[[['; sleep 60"]}
    searcher = await searching(retrieval={"language_servers": servers})
    assert await searcher.servers.new_errors(str(workspace / "main.py"), None, b"x") == ""


async def test_scip_answers_exactly_until_it_is_out_of_date(write, workspace, searching):
    write(TYPESCRIPT)
    indexer = node_script("@sourcegraph/scip-typescript/dist/src/main.js")
    subprocess.run(["node", indexer, "index"], cwd=workspace, check=True, capture_output=True)
    searcher = await searching(retrieval={"language_servers": {"typescript": []}})
    assert await searcher.places("callers of Door.close") == [("main.ts", 4, 1)]
    assert await searcher.places("definition of close at main.ts:5") == [("file.ts", 2, 1)]
    write({"late.ts": 'import { Door } from "./door"\nnew Door().close()\n'})
    answer = await searcher.search("callers of Door.close")
    assert answer.hits[0].path == "late.ts" and "out of date" in answer.notes[0]
    write({"index.scip": b"\x12\xff"})
    answer = await searcher.search("callers of close")
    assert len(answer.hits) == 3 and "damaged" in answer.notes[0]
