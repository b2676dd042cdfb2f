"""The few boots of every run. With SANDBOX_TIER=microvm, tests/sandbox runs on this tier too."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from abhed.core.errors import SandboxError
from abhed.core.settings.load import load_config
from abhed.execution.microvm.pool import warm_pool
from abhed.execution.sandbox import Sandbox
from tests.support.command import wait_until
from tests.support.microvm import living, vm_processes
from tests.support.model_server import bash

pytestmark = pytest.mark.usefixtures("guest")


@pytest.fixture(autouse=True)
def in_a_group():
    """Most accounts are in some other group, and root in a container is in none."""
    lacking = os.geteuid() == 0 and not os.getgroups()
    if lacking:
        os.setgroups([0])
    yield
    if lacking:
        os.setgroups([])


def configured(folder, deny=(), **vm):
    flags = {"sandbox": {"tier": "microvm", "vm": vm}, "permissions": {"deny": list(deny)}}
    return load_config(folder, flags)


@asynccontextmanager
async def started(config):
    box = Sandbox(config, attended=True)
    try:
        await box.start()
        yield box
    finally:
        await box.close()


def held_descriptors():
    """But for TCP connections, which are the model's and not a VM's."""
    tcp = {f"socket:[{row.split()[9]}]" for row in Path("/proc/net/tcp").read_text().splitlines()}
    return sum(Path(os.path.realpath(fd)).name not in tcp for fd in Path("/proc/self/fd").iterdir())


async def sh(box, command):
    done = await box.run(["sh", "-c", command])
    return (done.stdout + done.stderr).decode().strip()


async def test_a_guest_has_the_workspace_under_the_hosts_masks_and_no_network(workspace, home):
    for name in (".env", "ABHED.md", "plain"):
        (workspace / name).write_text("CANARY")
    async with started(
        configured(workspace, ["Read(.env)", "Read(/usr/bin/yes)", "Read(/etc/group)"])
    ) as box:
        assert (box.tier, box.contained) == ("microvm", True)
        assert "tcg, image guest sha256:" in box.record and "emulated" in box.notices[0]
        assert await sh(box, "cat /proc/sys/kernel/osrelease") != os.uname().release
        survey, _ = await box.call("network.survey")
        assert (survey["interfaces"], survey["routes"]) == (["lo"], [])

        assert await sh(box, "cat plain; echo new > made") == "CANARY"
        (workspace / "plain").write_text("edited")
        (workspace / "later").mkdir()
        (workspace / "later/.env").write_text("CANARY")
        said = await sh(box, f"cat plain .env later/.env {home}/config.toml; echo x > ABHED.md")
        assert said.startswith("edited") and "CANARY" not in said and "accelerator" not in said
        assert "Read-only" in said
        assert (await sh(box, "head -c 1 /usr/bin/yes /etc/group")).count("denied") == 2
        await sh(box, "touch AGENTS.md")
        assert "AGENTS.md" in await box.settle()

        # What the guest's kernel could ask its file server for.
        (server,) = [
            pid
            for pid in vm_processes(os.getpid())
            if (line := Path(f"/proc/{pid}/cmdline").read_bytes()).endswith(b"timeout=0\0")
            and b"bwrap" not in line
        ]
        served = Path(f"/proc/{server}/root{workspace}")
        assert (served / ".env").stat().st_size == 0 and (served / "made").stat().st_size == 4
        assert os.statvfs(served / "ABHED.md").f_flag & os.ST_RDONLY
        assert not Path(f"/proc/{server}/root{home}/config.toml").exists()
    assert (workspace / "made").read_text() == "new\n"


async def test_a_toolchain_image_needs_no_python_and_replaces_the_hosts(abhed, workspace, tmp_path):
    (folder := tmp_path / "root/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder)
    (folder / "sh").symlink_to("/bin/busybox")
    assert abhed("image", "add", "tiny", folder.parent).code == 0
    async with started(configured(workspace, image="tiny")) as box:
        said = await sh(box, "busybox ls /bin; test -e /usr/bin || echo absent; echo x > f")
        assert said.split() == ["busybox", "sh", "absent"]
        assert (await box.read(f"{workspace}/f")).content == b"x\n"
        assert "image tiny sha256:" in box.record


async def test_a_guest_that_does_not_answer_in_time_is_destroyed(workspace):
    with pytest.raises(SandboxError, match="did not boot"):
        async with warm_pool(configured(workspace, boot_timeout=0.001)):
            pass
    assert not living(vm_processes(os.getpid()))


async def test_a_changed_or_missing_guest_image_is_refused(workspace, home):
    next(home.glob("state/images/*/initrd")).write_bytes(b"other")
    for words in ("no longer has the digest", "no guest image"):
        with pytest.raises(SandboxError, match=words):
            await Sandbox(configured(workspace), attended=True).start()
        shutil.rmtree(home / "state/images", ignore_errors=True)


def test_the_vm_dies_when_the_harness_is_killed(abhed, model, workspace):
    model.play(bash("touch began; sleep 100"))
    with abhed.start("--sandbox", "microvm", "Go.") as process:
        wait_until(lambda: (workspace / "began").exists(), 150)
        pids = vm_processes(process.pid)
        process.kill()
    assert len(pids) == 6
    wait_until(lambda: not living(pids))


@pytest.mark.timeout(900)
async def test_each_session_gets_an_unused_vm_and_nothing_is_left(workspace, home, opened, model):
    def traces():
        files = [*Path("/dev/shm").iterdir(), *Path(tempfile.gettempdir()).glob("abhed-*/s")]
        own = [path for path in files if "qemu" in path.name or path.name == "s"]
        return own, Path("/proc/self/mountinfo").read_text(), sorted(home.glob("state/images/**/*"))

    count, seen, boots = 20 if os.environ.get("SLOW_TESTS") else 2, set(), set()
    before, descriptors = traces(), []
    async with warm_pool(configured(workspace)) as pool:
        for number in range(count):
            await pool.ready()
            waiting = living(vm_processes(os.getpid()))
            seen |= waiting
            descriptors.append(held_descriptors())
            model.play(
                bash("cat /tmp/mark /proc/sys/kernel/random/boot_id; echo USED >/tmp/mark"), "Done."
            )
            async with opened(sandbox={"tier": "microvm"}) as session:
                assert (await session.run("Go.")).reason == "completed"
                seen |= vm_processes(os.getpid())
            assert waiting and not living(waiting), f"session {number} did not use the warm VM"
            assert "USED" not in model.results()[-1]
            boots.add(next(word for word in model.results()[-1].split() if word.count("-") == 4))
    assert len(boots) == count and not living(seen) and traces() == before
    assert descriptors[-1] <= descriptors[1]
    assert not list(workspace.iterdir())
