"""Tells which names have been touched in a set of folders, so that a large tree needs no walk."""

import os
import struct

from abhed.execution.executor.kernel import call

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _UNMOUNT, _OVERFLOW = 0x100, 0x200, 0x2000, 0x4000
_ONLY_FOLDERS, _DONT_FOLLOW, _EXCL_UNLINK = 0x1000000, 0x2000000, 0x4000000
_EVENT = struct.Struct("iIII")

APPEARING = _MOVED_TO | _CREATE | _ONLY_FOLDERS | _DONT_FOLLOW
CHANGING = (
    _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _EXCL_UNLINK
)


class Inotify:
    def __init__(self) -> None:
        try:
            self._fd: int | None = call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        except (OSError, AttributeError):
            self._fd = None
        self.blind = self._fd is None
        """The user's watches ran out, so silence means nothing."""

    def watch(self, folder: str, mask: int = APPEARING) -> int | None:
        if self.blind:
            return None
        try:
            return call("inotify_add_watch", self._fd, os.fsencode(folder), mask)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        except OSError:
            self.blind = True
            return None

    def read(self) -> list[tuple[int, str]] | None:
        """Each name with its folder's watch. None if some may have been missed."""
        names, lost = [], self.blind
        while self._fd is not None:
            try:
                data, at = os.read(self._fd, 1 << 16), 0
            except BlockingIOError:
                break
            while at < len(data):
                watch, mask, _, size = _EVENT.unpack_from(data, at)
                at += _EVENT.size + size
                lost = lost or bool(mask & (_OVERFLOW | _UNMOUNT))
                if size:
                    names.append((watch, os.fsdecode(data[at - size : at].rstrip(b"\0"))))
        return None if lost else names

    def close(self) -> None:
        fd, self._fd, self.blind = self._fd, None, True
        if fd is not None:
            os.close(fd)
