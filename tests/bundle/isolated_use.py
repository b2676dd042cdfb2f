"""Installs the real bundle and uses it. Any look-up, or any try at another place, fails a test."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import team_server
from tests.support.isolated import ROOT, Leaks, assert_isolated
from tests.support.microvm import CONFIG
from tests.support.model_server import call
from tests.support.programs import program
from tests.support.team_server import TeamServer
from tests.support.terminal import Terminal

assert_isolated()
BUILT = Path(os.environ["BUILT"])
(ARCHIVE,) = BUILT.glob("dist/*.tar")


def run(*argv, **options):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder, key = tmp_path_factory.mktemp("target"), BUILT / "bundle.pub"
    with Leaks() as leaks:
        run(program("minisign"), "-Vm", ARCHIVE, "-p", key)
        run("tar", "-xf", ARCHIVE, "abhed/install", "abhed/runtime", cwd=folder)
        run(folder / "abhed/install", ARCHIVE, "--key", key, "--prefix", folder / "prefix")
        run("rm", "-r", folder / "abhed")
    assert leaks.found == []
    yield folder / "prefix/bin/abhed"
    run("rm", "-r", folder / "prefix", ARCHIVE)


@pytest.fixture(autouse=True)
def nothing_leaves(installed, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    with Leaks() as leaks:
        yield
    assert leaks.found == []


def test_it_says_what_it_is_made_of(installed):
    release = installed.resolve().parents[1]
    listed = {
        c["name"]: c for c in json.loads((release / "sbom.cdx.json").read_text())["components"]
    }
    assert all(listed[name]["hashes"] for name in ("python", "ripgrep", "msgspec", "tantivy"))
    assert "models/m.gguf" in listed and (installed.parents[1] / "models/m.gguf").exists()
    assert "pytest" not in listed
    assert "userns," in (release / "apparmor/abhed-bwrap").read_text()


def test_a_session_runs_sandboxed_and_outlives_an_upgrade(installed, abhed, model, workspace):
    model.play(call("bash", command='"${PATH##*:}/rg" --version; yes | head -1'), "Done.")
    events = run(installed, "run", "--json", *abhed.model, "Go.", cwd=workspace).splitlines()
    assert "ripgrep" in model.results()[0] and "Broken pipe" not in model.results()[0]
    assert "no route" in run(installed, "doctor", "--airgap", cwd=workspace)
    assert str(installed.parent) in run(installed, "bundle", "install", ARCHIVE)
    run(installed, "verify", json.loads(events[-1])["session"])


def test_the_guest_image_boots(installed, abhed, model, workspace, home):
    run(installed, "image", "add", "guest", installed.parents[1] / "images/guest")
    (home / "config.toml").write_text(CONFIG)
    model.play(call("bash", command="cat /proc/cmdline"), "Done.")
    run(installed, "run", *abhed.model, "--sandbox", "microvm", "Go.", cwd=workspace)
    assert "console=ttyS0" in model.results()[0]


def test_the_terminal_agent_works(installed, abhed, model, workspace):
    model.play(call("write", path="a.py", content="x = 1\n"), "All written.")
    terminal = Terminal(workspace).start(*abhed.model, "Write it.", program=[str(installed)])
    try:
        terminal.wait("All written.")
    finally:
        terminal.close()
    assert (workspace / "a.py").exists()


def test_search_works(installed, workspace):
    (workspace / "jar.py").write_text('def sweep():\n    """Remove expired cookies."""\n')
    run(installed, "index", cwd=workspace)
    assert "jar.py" in run(installed, "search", "where are expired cookies removed", cwd=workspace)


def test_the_server_and_its_console_work(installed, model, tmp_path, monkeypatch):
    monkeypatch.setattr(team_server, "ABHED", (str(installed),))
    model.play(call("bash", command="echo served"), "Done.")
    with TeamServer(tmp_path, model.url) as server:
        server.admin.run()
        assert "served" in model.results()[0]
        if (ROOT / "src/abhed/access/server/static/index.html").exists():
            page = server.admin.get("/").raise_for_status().text
            for address in re.findall(r'(?:src|href)="(?!data:)([^"]+)"', page):
                assert "//" not in address
                server.admin.get(address).raise_for_status()
