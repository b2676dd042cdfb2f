"""Adds mounts to a running sandbox, so that its jobs outlive a change of masks.

It is a program of its own, and runs outside. Whoever made a user namespace has every capability in
it, while the commands inside have none and cannot undo this. It follows no link.
"""

import errno
import fcntl
import json
import os
import stat
import sys

from .kernel import call

_RDONLY, _REMOUNT, _BIND, _RECURSIVE = 1, 32, 4096, 16384
_LOCKED = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC if sys.platform == "linux" else 0
OWNER_OF_NAMESPACE = 0xB701
_GUARD = "/run/abhed/guard"


def _open(path: str) -> int:
    fd = os.open("/", os.O_PATH)
    for name in filter(None, path.split("/")):
        try:
            child = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
        finally:
            os.close(fd)
        fd = child
    return fd


def _mount_id(fd: int) -> str:
    with open(f"fdinfo/{fd}") as file:
        return next(line for line in file if line.startswith("mnt_id"))


def _bind(source: int, target: int) -> None:
    call("mount", b"fd/%d" % source, b"fd/%d" % target, None, _BIND | _RECURSIVE, None)


def _seal(path: str) -> None:
    fd = _open(path)
    flags = _BIND | _REMOUNT | _RDONLY | os.fstatvfs(fd).f_flag & _LOCKED
    call("mount", None, b"fd/%d" % fd, None, flags, None)
    os.close(fd)


def _apply(kind: str, path: str, blanks: dict[bool, int]) -> None:
    fd, parent = _open(path), _open(os.path.dirname(path))
    try:
        status = os.fstat(fd)
        blank = blanks[stat.S_ISDIR(status.st_mode)]
        if kind == "hide" and not stat.S_ISLNK(status.st_mode):
            if status.st_dev != os.fstat(blank).st_dev:
                _bind(blank, fd)
        elif kind == "pin":
            if _mount_id(fd) == _mount_id(parent):
                _pin(parent, os.path.basename(path), blank)
        elif not os.fstatvfs(fd).f_flag & os.ST_RDONLY:
            _bind(fd, fd)
            _seal(path)
    finally:
        os.close(fd)
        os.close(parent)


def _pin(parent: int, name: str, blank: int) -> None:
    """A folder that is a mount point anywhere cannot be renamed.

    So it is made one in a view that commands cannot enter, and files still move in and out of it.
    """
    place = f"{_GUARD}/pins/view"
    for source, target in ((parent, place), (blank, f"{place}/{name}")):
        fd = _open(target)
        _bind(source, fd)
        os.close(fd)


def namespace_of(pid: int) -> int:
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    if os.fstat(mounts).st_ino == os.stat("/proc/self/ns/mnt").st_ino:
        sys.exit("that process is not in a sandbox")
    return mounts


def main() -> None:
    request = json.load(sys.stdin)
    mounts = namespace_of(request["pid"])
    # The sandbox's /proc does not list this process, so descriptors are named from the host's.
    own = os.open("/proc/self", os.O_PATH)
    call("setns", fcntl.ioctl(mounts, OWNER_OF_NAMESPACE), 0)
    call("setns", mounts, 0)
    os.fchdir(own)
    if not os.path.exists(f"{_GUARD}/pins"):
        call("mount", b"tmpfs", _GUARD.encode(), b"tmpfs", 0, b"size=64k")
        for name in ("pins", "pins/view", "folder"):
            os.mkdir(f"{_GUARD}/{name}", 0)
        os.close(os.open(f"{_GUARD}/file", os.O_CREAT, 0))
        _seal(_GUARD)
    blanks = {True: _open(f"{_GUARD}/folder"), False: _open(f"{_GUARD}/file")}
    for kind, path in request["marks"]:
        try:
            _apply(kind, path, blanks)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                sys.exit(f"{path}: {error.strerror}")
