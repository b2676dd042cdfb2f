import os
import shutil
import subprocess
from contextlib import AsyncExitStack

import pytest

from abhed.core.settings.load import load_config
from abhed.execution.sandbox import Sandbox
from tests.support.microvm import build_guest, lend_guest

MICROVM = os.environ.get("SANDBOX_TIER") == "microvm"
"""Runs the suite on that tier in place of the others. Each sandbox then costs a boot."""
MAIN = "microvm" if MICROVM else "process"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return build_guest(tmp_path_factory.mktemp("guest")) if MICROVM else None


@pytest.fixture(autouse=True)
def guest(built, home):
    if built:
        lend_guest(built, home)


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    """A home folder of the test's own, with a canary in it. Real toolchains stay findable."""
    real, folder = os.path.expanduser("~"), tmp_path / "user"
    for variable, name in (("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")):
        if os.path.isdir(f"{real}/{name}"):
            monkeypatch.setenv(variable, os.environ.get(variable, f"{real}/{name}"))
    (folder / ".ssh").mkdir(parents=True)
    (folder / ".ssh/key").write_text("CANARY")
    monkeypatch.setenv("HOME", str(folder))
    for variable in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "CARGO_HOME"):
        monkeypatch.delenv(variable, raising=False)
    return folder


class Box(Sandbox):
    async def sh(self, command):
        """The exit code, and both outputs as text."""
        return await sh(self, command)

    async def out(self, command):
        code, output = await self.sh(command)
        assert code == 0, output
        return output.strip()

    async def refuses(self, command):
        code, output = await self.sh(command)
        assert code not in (0, 127), output
        assert "CANARY" not in output
        return output


async def sh(sandbox, command):
    done = await sandbox.run(["bash", "-c", command])
    return done.code, (done.stdout + done.stderr).decode(errors="replace")


@pytest.fixture
async def boxed(workspace, built):
    """`await boxed("landlock", deny=[...])`: a started sandbox, closed after the test."""
    async with AsyncExitStack() as stack:

        async def start(
            tier=MAIN,
            *,
            folder=workspace,
            deny=(),
            mode="auto",
            attended=True,
            session=None,
            **settings,
        ):
            if built:
                lend_guest(built, os.environ["ABHED_HOME"])
            table = {"tier": tier, **settings}
            flags = {"sandbox": table, "permissions": {"deny": list(deny)}, "mode": mode}
            box = Box(load_config(folder, flags), attended=attended, session=session)
            stack.push_async_callback(box.close)
            await box.start()
            return box

        yield start


@pytest.fixture(params=[MAIN] if MICROVM else [MAIN, "landlock", "none"])
def tier(request):
    return request.param


@pytest.fixture(params=[MAIN] if MICROVM else [MAIN, "landlock"])
def confining(request):
    return request.param


@pytest.fixture
def need():
    def check(*argv):
        if not shutil.which(argv[0]) or subprocess.run(argv, capture_output=True).returncode:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {argv[0]}")

    return check


@pytest.fixture
def put():
    def write(path, text="CANARY"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write
