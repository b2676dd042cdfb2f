"""Real programs run under the default limits, and the user's installations come without secrets."""

import os
import subprocess
import sys

import pytest

CARGO = '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'
PROJECTS = {
    "gcc": ({"a.c": "int main() { return 0; }"}, "gcc a.c && ./a.out"),
    "node": (
        {"a.test.js": "require('node:test')('t', () => new WebAssembly.Memory({initial: 1}))"},
        "node --test",
    ),
    "java": ({}, "java -version"),
    "cargo": ({"Cargo.toml": CARGO, "src/lib.rs": "#[test] fn t() {}"}, "cargo test --lib"),
}


@pytest.mark.parametrize("program", PROJECTS)
async def test_a_projects_tests_run(boxed, confining, workspace, put, need, program):
    need(program, "--version")
    files, command = PROJECTS[program]
    for name, text in files.items():
        put(workspace / name, text)
    await (await boxed(confining)).out(command)


async def test_an_active_environment_outside_is_there(
    boxed, confining, user_home, put, monkeypatch
):
    venv = user_home / "envs/app"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    put(next(venv.glob("lib/*/site-packages")) / "installed.py", "print('found')")
    put(venv / "pip.conf")
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    box = await boxed(confining)
    assert await box.out("python -c 'import installed'") == "found"
    await box.refuses(f"cat {venv}/pip.conf")
    await box.refuses(f"touch {venv}/bin/planted")


async def test_cargo_has_its_crates_and_not_its_token(boxed, confining, user_home, workspace, put):
    put(user_home / ".cargo/credentials.toml")
    put(user_home / ".cargo/registry/cache/index/a.crate", "crate")
    put(workspace / "Cargo.toml", CARGO)
    box = await boxed(confining)
    assert (
        await box.out("cd $CARGO_HOME/registry/cache/index; touch b.crate; cat a.crate") == "crate"
    )
    await box.refuses(f"cat {user_home}/.cargo/credentials.toml")


async def test_each_project_has_a_cache_that_lasts(boxed, confining, tmp_path):
    first = await boxed(confining)
    await first.out("mkdir -p $XDG_CACHE_HOME; touch $XDG_CACHE_HOME/kept ~/lost")
    await first.close()
    await (await boxed(confining)).out("test -e $XDG_CACHE_HOME/kept -a ! -e ~/lost")
    (tmp_path / "other").mkdir()
    await (await boxed(confining, folder=tmp_path / "other")).refuses("ls $XDG_CACHE_HOME/kept")


async def test_a_planted_git_never_runs_with_the_repository_open(
    boxed, workspace, put, monkeypatch
):
    put(workspace / ".git/HEAD", "ref: refs/heads/main")
    put(workspace / "bin/git", "#!/bin/sh\necho planted").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    async with (await boxed()).widened([f"{workspace}/.git"]) as wide:
        assert (await wide.run(["git", "--version"])).stdout.startswith(b"git version")
