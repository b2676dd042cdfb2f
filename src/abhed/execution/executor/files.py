"""Reads and writes files. Paths are absolute, and links are followed here, inside the sandbox."""

import errno
import os
import re
import stat
from contextlib import suppress
from io import BufferedReader

from .hub import Stream

_BLOCK = 1 << 20


DENIED: dict[str, str] = {}
"""The deny rules as regular expressions. They hold here in every tier, masks or no masks."""


def _permit(access: str, path: str) -> None:
    if (rule := DENIED.get(access)) and any(
        re.fullmatch(rule, name, re.DOTALL) for name in (path, os.path.realpath(path))
    ):
        raise OSError(errno.EACCES, "A deny rule covers this path")


def open_regular(path: str) -> BufferedReader:
    _permit("read", path)
    # Without O_NONBLOCK, opening a named pipe would hang the executor.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "Not a regular file")
    return file


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def resolve(stream: Stream, data: bytes, paths: list[str]) -> None:
    stream.end(paths=[os.path.realpath(path) for path in paths])


def read(stream: Stream, data: bytes, path: str, limit: int) -> None:
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        if status.st_size > limit:
            raise OSError(errno.EFBIG, f"Larger than the limit of {limit:,} bytes")
        stream.end(file.read(), path=os.path.realpath(path), stamp=_stamp(status))


def lines(stream: Stream, data: bytes, path: str, skip: int, size: int) -> None:
    """Up to `size` bytes that follow the first `skip` lines of a file of any length."""
    with open_regular(path) as file:
        while skip and (block := file.read(_BLOCK)):
            if (count := block.count(b"\n")) >= skip:
                file.seek(-len(block.split(b"\n", skip)[-1]), os.SEEK_CUR)
            skip -= min(count, skip)
        stream.end(file.read(size), more=bool(file.read(1)))


def write(stream: Stream, data: bytes, path: str, stamp: str | None) -> None:
    """Replace the file if it still has `stamp`, or create it if `stamp` is None."""
    _permit("write", path)
    target = os.path.realpath(path)
    status = os.stat(target) if os.path.exists(target) else None
    if (status and _stamp(status)) != stamp:
        raise OSError(errno.ESTALE, "Changed by someone else just now")
    if status and not os.access(target, os.W_OK):
        os.close(os.open(target, os.O_WRONLY))
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = os.path.join(os.path.dirname(target), f".abhed-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            if status:
                with suppress(OSError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
    stream.end(path=target)


def listing(stream: Stream, data: bytes, path: str) -> None:
    _permit("read", path)
    with os.scandir(path) as entries:
        stream.end(names=sorted(entry.name + "/" * entry.is_dir() for entry in entries))


def first(stream: Stream, data: bytes, folders: list[str], names: list[str], limit: int) -> None:
    """From each folder, the start of the first of `names` that can be read."""
    found = []
    for folder in folders:
        for path in (os.path.join(folder, name) for name in names):
            with suppress(OSError), open_regular(path) as file:
                found.append((path, file.read(limit)))
                break
    sizes = [(path, len(content)) for path, content in found]
    stream.end(b"".join(content for _, content in found), files=sizes)
