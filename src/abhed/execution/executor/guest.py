"""The first process of a microVM. It gets ready, waits for `enter`, and is then the executor.

Nothing here is the boundary: what the guest may see and change is decided on the host.
"""

import fcntl
import os
import signal
import socket
import stat
import struct
import time
from contextlib import suppress
from importlib import import_module

from . import main
from .hub import Stream
from .kernel import call

_VM, _HOME, _EXECUTOR = "/run/abhed/vm", "/run/abhed/home", "/run/abhed/executor"
_TOP, _ROOT = f"{_VM}/top", f"{_VM}/top/root"
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix")
_RDONLY, _NOSUID, _NODEV, _REMOUNT, _BIND = 1, 2, 4, 32, 4096
_DEVICES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9}
_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_SET_FLAGS, _UP, _DROP_BOUND, _DETACH = 0x8914, 0x49, 24, 2


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if flags & _BIND and not flags & _REMOUNT and not os.path.isdir(source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with suppress(FileExistsError):
            os.mknod(target)
    elif not flags & _REMOUNT:
        os.makedirs(target, exist_ok=True)
    call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode())


def _root(name: str) -> str:
    """An overlay, only so that mount points can be made in it. It ends up read-only."""
    _mount("tmpfs", _TOP, "tmpfs")
    lower, upper, work, root = f"{_VM}/fixed/{name}", f"{_TOP}/upper", f"{_TOP}/work", _ROOT
    for folder in (upper, work):
        os.mkdir(folder)
    layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
    _mount("overlay", root, "overlay", _NOSUID | _NODEV, layers)
    if name == "host":
        # An overlay opens files with O_NOATIME, which the host allows only to their owner.
        for path in (*_SYSTEM, *(f"etc/{each}" for each in os.listdir(f"{lower}/etc"))):
            if os.path.exists(f"{lower}/{path}"):
                _mount(f"{lower}/{path}", f"{root}/{path}", "", _BIND)
    _mount("proc", f"{root}/proc", "proc", _RDONLY)
    _mount("sysfs", f"{root}/sys", "sysfs", _RDONLY)
    _mount("tmpfs", dev := f"{root}/dev", "tmpfs", _NOSUID, "mode=755")
    for device, minor in _DEVICES.items():
        os.mknod(f"{dev}/{device}", stat.S_IFCHR | 0o666, os.makedev(1, minor))
    os.mknod(f"{dev}/tty", stat.S_IFCHR | 0o666, os.makedev(5, 0))
    _mount("devpts", f"{dev}/pts", "devpts", _NOSUID, "newinstance,ptmxmode=666")
    os.symlink("pts/ptmx", f"{dev}/ptmx")
    for link, end in _LINKS.items():
        os.symlink(f"/proc/self/fd{end}", f"{dev}/{link}")
    for folder in ("/dev/shm", "/tmp", "/var/tmp", _HOME, "/etc"):
        os.makedirs(root + folder, exist_ok=True)
    _mount("", dev, "", _REMOUNT | _BIND | _RDONLY | _NOSUID)
    _mount(_EXECUTOR, root + _EXECUTOR, "", _BIND)
    return root


def boot() -> None:
    _mount("tmpfs", _VM, "tmpfs")
    _mount("fixed", f"{_VM}/fixed", "virtiofs", _RDONLY | _NOSUID | _NODEV)
    _mount("live", f"{_VM}/live", "virtiofs", _NOSUID | _NODEV)
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    socket.sethostname("localhost")
    # An image need not have Python, so all that the executor may want is loaded now.
    for name in os.listdir(_EXECUTOR):
        if name.endswith(".py") and name != "__init__.py":
            import_module(f".{name[:-3]}", __package__)
    import_module("encodings.idna")
    root = _root("host")
    if not (child := os.fork()):
        # So that the first command finds its shell in memory.
        with suppress(OSError):
            os.chroot(root)
            os.waitpid(os.posix_spawnp("bash", ["bash", "-c", ":"], {"LANG": "C.UTF-8"}), 0)
        os._exit(0)
    os.waitpid(child, 0)
    while not (ports := [name for name in os.listdir("/dev") if name.startswith("vport")]):
        time.sleep(0.01)
    os.dup2(port := os.open(f"/dev/{ports[0]}", os.O_RDWR), 0)
    os.close(port)
    # The write waits for the host, which may have gone before its jails were tied to it.
    signal.signal(signal.SIGALRM, lambda number, frame: os._exit(1))
    signal.alarm(30)
    os.write(0, b"!")
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    main.serve()


def enter(
    stream: Stream,
    data: bytes,
    tops: list[str],
    image: bool,
    files: dict[str, str],
    now: float,
    scratch: int,
    stale: bool,
) -> None:
    """Show the folders that the host has attached, and leave the rest of the guest behind."""
    time.clock_settime(time.CLOCK_REALTIME, now)
    if stale:
        call("umount2", _TOP.encode(), _DETACH)
        with open("/proc/sys/vm/drop_caches", "w") as control:
            control.write("2")
        _root("image" if image else "host")
    sources = [os.open(f"{_VM}/live{top}", os.O_PATH) for top in tops]
    # From here on, an image's absolute links mean what they should.
    os.chroot(_ROOT)
    os.chdir("/")
    for folder in ("/dev/shm", "/tmp", "/var/tmp", _HOME):
        _mount("tmpfs", folder, "tmpfs", _NOSUID | _NODEV, f"size={scratch}")
    for path, text in files.items():
        with open(path, "w") as file:
            file.write(text)
    for source, top in zip(sources, tops, strict=True):
        _mount(f"/proc/self/fd/{source}", top, "", _BIND)
        os.close(source)
    _mount("", "/", "", _REMOUNT | _BIND | _RDONLY | _NOSUID | _NODEV)
    with suppress(OSError):
        for capability in range(64):
            call("prctl", _DROP_BOUND, capability, 0, 0, 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    stream.end()
