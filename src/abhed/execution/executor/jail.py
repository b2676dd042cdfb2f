"""The executor confines itself, and so all that it starts, and then tests the result."""

import errno
import os
import struct

from . import seccomp
from .kernel import call

_CREATE, _ADD, _RESTRICT = 444, 445, 446
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE, _IOCTL = 1, 2, 4, 8, 1 << 14, 1 << 15
_MAKE_DEVICES = 1 << 6 | 1 << 11
_OF_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE | _IOCTL
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_SCOPED_SINCE, _SCOPES = 6, 3
_NO_NEW_PRIVILEGES, _CAPABILITY_VERSION, _DAC_OVERRIDE = 38, 0x20080522, 1 << 1


def confine(grants: list[tuple[str, str]] | None, canary: str) -> int:
    """With `grants`, use Landlock and return its version. `canary` is a file outside."""
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    version = 0 if grants is None else _landlock(grants)
    # Root in a container often works on files that another user owns. Landlock still binds it.
    kept = _held() & _DAC_OVERRIDE if version else 0
    header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    seccomp.install(namespaced=not version)
    _test(canary, namespaced=not version)
    return version


def _held() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1], 16) for line in status if line.startswith("CapPrm"))


def _landlock(grants: list[tuple[str, str]]) -> int:
    try:
        version = call("syscall", _CREATE, None, 0, 1)
    except OSError as error:
        cause = "this kernel has no Landlock, which needs Linux 5.13 with landlock in its lsm= list"
        raise OSError(error.errno, cause) from None
    every = (1 << _RIGHTS_BY_VERSION.get(version, 16)) - 1
    attributes = struct.pack("QQQ", every, 0, _SCOPES if version >= _SCOPED_SINCE else 0)
    ruleset = call("syscall", _CREATE, attributes, len(attributes), 0)
    rights = {"list": _LIST, "read": _EXECUTE | _READ | _LIST, "write": every & ~_MAKE_DEVICES}
    for path, access in grants:
        try:
            fd = os.open(path, os.O_PATH)
        except (FileNotFoundError, PermissionError):
            continue
        allowed = rights[access] & (every if os.path.isdir(path) else _OF_FILES)
        call("syscall", _ADD, ruleset, 1, struct.pack("=Qi", allowed, fd), 0)
        os.close(fd)
    call("syscall", _RESTRICT, ruleset, 0)
    os.close(ruleset)
    return version


def _test(canary: str, *, namespaced: bool) -> None:
    def works(name: str, *arguments: int | bytes) -> bool:
        try:
            os.close(call(name, *arguments))
        except OSError:
            return False
        return True

    packet, inet, datagram = 17, 2, 2
    faults = {
        "a file outside it can be read": works("open", os.fsencode(canary), os.O_RDONLY),
        "sockets are not filtered": works("socket", packet if namespaced else inet, datagram, 0),
        "it shares the host's processes": namespaced and os.getpid() != 1,
        "it holds capabilities": bool(_held() & ~_DAC_OVERRIDE),
    }
    for fault, found in faults.items():
        if found:
            raise OSError(errno.EPERM, f"its self-test found that {fault}")
