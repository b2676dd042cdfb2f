import pytest

from tests.support.command import git
from tests.support.sandboxed import plain_user, sandboxed


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    folder = plain_user(monkeypatch, tmp_path / "user")
    (folder / ".gitconfig").write_text("[user]\nname = Test User\nemail = user@example.invalid\n")
    return folder


@pytest.fixture
def repo(workspace):
    git(workspace, "init", "-q", "-b", "main")
    (workspace / "a.txt").write_text("one\n")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "First")
    return workspace


@pytest.fixture
async def context(repo):
    async with sandboxed(repo) as (_, context):
        yield context


@pytest.fixture
def script():
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    return write
