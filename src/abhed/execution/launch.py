"""Starts the executor in a tier. It needs no event loop, so it can run while imports load."""

import os
import socket
import subprocess
import sys

from msgspec import Struct

from abhed.core.errors import SandboxError
from abhed.core.settings.schema import Config

_EXECUTOR = os.path.join(os.path.dirname(__file__), "executor")


class Launched(Struct, frozen=True):
    tier: str
    process: subprocess.Popen[bytes]
    channel: socket.socket
    env: dict[str, str]


class View(Struct, frozen=True):
    host: str
    at: str
    mounts: tuple[str, ...] = ()


def launch(config: Config, *, attended: bool, writable: bool, view: View | None = None) -> Launched:
    view = view or View(config.folder, config.folder)
    tier = config.settings.sandbox.tier or "process"
    home = os.path.dirname(_EXECUTOR) if tier == "none" else "/run/abhed"
    boot = f"import sys; sys.path.append({home!r}); import executor.main as m; m.serve()"
    argv = [os.path.realpath(sys.executable), "-IS", "-c", boot]
    if tier == "process":
        argv = [*_bubblewrap(view, writable), *argv]
    elif tier != "none":
        raise SandboxError(f"The {tier} tier is not available.")
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            argv,
            env={},
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": "/tmp", "LANG": "C.UTF-8"}
    return Launched(tier, process, ours, env | config.settings.sandbox.env)


def _bubblewrap(view: View, writable: bool) -> list[str]:
    argv = """/usr/bin/bwrap --unshare-all --unshare-user --disable-userns --cap-drop ALL
        --die-with-parent --new-session --as-pid-1 --proc /proc --remount-ro /proc --dev /dev
        --tmpfs /tmp""".split()  # noqa: SIM905
    for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", sys.base_prefix):
        argv += ["--ro-bind-try", path, path]
    argv += ["--ro-bind", _EXECUTOR, "/run/abhed/executor"]
    argv += ["--bind" if writable else "--ro-bind", view.host, view.at]
    argv += ["--ro-bind-try", f"{view.host}/.git", f"{view.at}/.git"]
    for mount in view.mounts:
        path = mount.removesuffix(":rw")
        argv += ["--ro-bind-try" if path == mount else "--bind-try", path, path]
    return [*argv, "--remount-ro", "/"]
