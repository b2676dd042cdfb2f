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


class