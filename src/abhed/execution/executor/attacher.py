"""Mounts host folders into a jail that is already running: a waiting VM's file server.

It is a program of its own, and runs outside, like the mounter. It follows no link in a target.
"""

import fcntl
import json
import os
import struct
import sys
from contextlib import suppress

from .kernel import call
from .mounter import OWNER_OF_NAMESPACE, namespace_of

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_HERE, _EMPTY_PATH, _RECURSIVE, _CLONE, _BOTH_EMPTY = -100, 0x1000, 0x8000, 1, 0x44
_NEW_MOUNTS, _PRIVATE, _RDONLY, _NOSUID, _NODEV = 0x20000, 1 << 18, 1, 2, 4


def _tree(source: str, access: str) -> int:
    tree = call("syscall", _OPEN_TREE, _HERE, os.fsencode(source), _CLONE | _RECURSIVE)
    flags = _NOSUID | _NODEV | (0 if access == "write" else _RDONLY)
    attributes = struct.pack("4Q", flags, 0, _PRIVATE, 0)
    call("syscall", _MOUNT_SETATTR, tree, b"", _EMPTY_PATH | _RECURSIVE, attributes, 32)
    return tree


def _point(path: str, *, folder: bool) -> int:
    fd, names = os.open("/", os.O_PATH), [name for name in path.split("/") if name]
    for left, name in zip(range(len(names) - 1, -1, -1), names, strict=True):
        with suppress(FileExistsError):
            if left or folder:
                os.mkdir(name, dir_fd=fd)
            else:
                os.mknod(name, dir_fd=fd)
        parent, fd = fd, os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
        os.close(parent)
    return fd


def main() -> None:
    request = json.load(sys.stdin)
    jail = namespace_of(request["pid"])
    # With the jail's privileges, but still the host's view, from which trees can be cloned.
    call("setns", fcntl.ioctl(jail, OWNER_OF_NAMESPACE), 0)
    call("unshare", _NEW_MOUNTS)
    trees: list[tuple[int | None, str, bool]] = []
    for source, target, access in request["marks"]:
        folder = os.path.isdir(source)
        if access != "hide":
            trees.append((_tree(source, access), target, folder))
        else:
            trees.append((None if folder else _tree(os.devnull, access), target, folder))
    call("setns", jail, 0)
    for tree, target, folder in trees:
        point = _point(target, folder=folder)
        if tree is None:
            os.fchdir(point)
            call("mount", b"tmpfs", b".", b"tmpfs", 0, b"size=64k,mode=555")
        else:
            call("syscall", _MOVE_MOUNT, tree, b"", point, b"", _BOTH_EMPTY)
