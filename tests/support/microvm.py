"""A guest image, built once by the real command, and the settings that tests boot it with."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.command import ABHED
from tests.support.programs import program, require

KERNEL = Path(__file__).parents[2] / ".venv/servers/kernel.deb"
VM = {"accelerator": "tcg", "memory_mb": 768, "cpus": 1, "warm": 1, "boot_timeout": 120}
CONFIG = "".join(f"sandbox.vm.{key} = {value!r}\n" for key, value in VM.items())


def build_guest(home):
    program("qemu-system-x86_64")
    require(KERNEL.exists(), "a guest kernel (sh scripts/guest-kernel.sh)")
    argv, env = [*ABHED, "image", "build", "--kernel", KERNEL], {"ABHED_HOME": str(home)}
    subprocess.run(argv, env=os.environ | env, check=True, stdout=subprocess.DEVNULL)
    return home


def lend_guest(built, home):
    shutil.copytree(built / "state", Path(home, "state"), dirs_exist_ok=True)
    Path(home, "config.toml").write_text(CONFIG)


def vm_processes(ancestor):
    """QEMU, the file servers and their jails."""
    from abhed.execution.executor.processes import census

    names = (b"bwrap", b"qemu", b"virtiofsd")
    return {pid for pid in census(ancestor) if _status(pid).startswith(names)}


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().partition(b"(")[2]
    except OSError:
        return b""


def living(pids):
    return {pid for pid in pids if (status := _status(pid)) and b") Z " not in status}
