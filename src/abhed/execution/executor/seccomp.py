"""The system call filter, as classic BPF. It allows whatever it does not name."""

import ctypes
import errno
import os
import struct

from .kernel import call

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# Each call's number on x86_64 and on aarch64.
_DENIED = {
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "setns": (308, 268),
    "open_by_handle_at": (304, 265),
    "syslog": (103, 116),
}
# "No such call" makes libraries use an older one, whose arguments a filter can read.
_ABSENT = {
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "clone3": (435, 435),
    "openat2": (437, 437),
}
# With no namespaces, these would reach the user's other programs.
_SHARED = {
    "socket": (41, 198),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "truncate": (76, 45),
}
_IOCTL, _CLONE, _UNSHARE, _SOCKETPAIR = (16, 29), (56, 220), (272, 97), (53, 199)
_PRLIMIT, _OPENAT, _OPEN = (302, 261), (257, 56), 2

_LOAD, _AND, _EQUAL, _AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _KILL, _ERRNO = 0x7FFF0000, 0x80000000, 0x50000
_X32, _NEW_USER, _TIOCSTI, _TIOCLINUX = 0x40000000, 0x10000000, 0x5412, 0x541C
_FAMILIES = (1, 2, 10, 16)  # UNIX, INET, INET6, NETLINK
_CONNECTED = (1, 5)  # STREAM, SEQPACKET. A datagram pair could send to any socket's path.

_Step = tuple[int, int, int, int]


def _refuse(number: int, error: int = errno.EPERM) -> list[_Step]:
    return [(_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ERRNO | error)]


def _judge(
    number: int, argument: int, values: tuple[int, ...], *, allow: bool, mask: int = 0xFFFFFFFF
) -> list[_Step]:
    """Allow only, or refuse only, the calls whose argument has one of these values."""
    verdicts = (_ERRNO | errno.EPERM, _ALLOW)
    body = [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask)]
    body += [(_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)]
    body += [(_RETURN, 0, 0, verdicts[not allow]), (_RETURN, 0, 0, verdicts[allow])]
    return [(_EQUAL, 0, len(body), number), *body]


def program(machine: str, *, namespaced: bool) -> bytes:
    if machine not in _MACHINES:
        raise OSError(errno.ENOTSUP, f"there is no system call filter for {machine}")
    column, architecture = _MACHINES[machine]
    steps = [(_LOAD, 0, 0, 4), (_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _KILL)]
    steps += [(_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, _X32), (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)]
    for numbers in (_DENIED if namespaced else _DENIED | _SHARED).values():
        steps += _refuse(numbers[column])
    for numbers in _ABSENT.values():
        steps += _refuse(numbers[column], errno.ENOSYS)
    steps += _judge(_IOCTL[column], 1, (_TIOCSTI, _TIOCLINUX), allow=False)
    for numbers in (_CLONE, _UNSHARE):
        steps += _judge(numbers[column], 0, (0,), allow=True, mask=_NEW_USER)
    if namespaced:
        steps += _judge(_SHARED["socket"][column], 0, _FAMILIES, allow=True)
    else:
        steps += _judge(_SOCKETPAIR[column], 1, _CONNECTED, allow=True, mask=0xF)
        steps += _judge(_PRLIMIT[column], 0, (0,), allow=True)
        # Before its third version, Landlock lets a file that is opened to be read be emptied.
        emptying, mask = (os.O_TRUNC, os.O_TRUNC | 3), os.O_TRUNC | 3
        steps += _judge(_OPENAT[column], 2, emptying, allow=False, mask=mask)
        if machine == "x86_64":
            steps += _judge(_OPEN, 1, emptying, allow=False, mask=mask)
    return _packed(steps)


def feigning(number: int) -> bytes:
    """A filter under which one system call does nothing, and reports success."""
    return _packed([(_LOAD, 0, 0, 0), *_refuse(number, 0)])


def _packed(steps: list[_Step]) -> bytes:
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (_RETURN, 0, 0, _ALLOW)])


def install(*, namespaced: bool) -> None:
    code = program(os.uname().machine, namespaced=namespaced)
    buffer = ctypes.create_string_buffer(code)
    set_seccomp, filter_mode = 22, 2
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    call("prctl", set_seccomp, filter_mode, header, 0, 0)
