"""Asks Linux which paths were touched, so that a command in a large tree needs no walk of it."""

import ctypes
import os
import struct

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_UNMOUNT, _OVERFLOW, _IGNORED, _EXCL_UNLINK = 0x2000, 0x4000, 0x8000, 0x4000000
_MASK = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _EXCL_UNLINK
_EVENT = struct.Struct("iIII")


class Watch:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, str] = {}

    def add(self, fd: int, path: str) -> None:
        """Watch an open folder. Past the system's limit on watches, give them all back."""
        if self._fd >= 0:
            number = self._libc.inotify_add_watch(self._fd, b"/proc/self/fd/%d" % fd, _MASK)
            self._folders[number] = f"{path}/" if path else ""
            if number < 0:
                self.close()

    def touched(self) -> set[str] | None:
        """The paths touched since the last call, or None if some may have been missed."""
        paths, complete = set(), self._fd >= 0
        while self._fd >= 0:
            try:
                events = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                break
            at = 0
            while at < len(events):
                number, mask, _, size = _EVENT.unpack_from(events, at)
                at += _EVENT.size + size
                if mask & (_OVERFLOW | _UNMOUNT):
                    complete = False
                elif mask & _IGNORED:
                    self._folders.pop(number, None)
                elif size and number in self._folders:
                    name = os.fsdecode(events[at - size : at].rstrip(b"\0"))
                    paths.add(self._folders[number] + name)
        return paths if complete else None

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
