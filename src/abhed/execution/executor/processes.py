"""Starts processes, passes their output on within a quota, and ends whole trees of them."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import sys
from collections import deque
from contextlib import suppress

from .hub import Hub, Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CHUNK = 1 << 20
_NOTABLE = (b"FAIL", b"ERROR", b"rror:", b"panic")
_NOTABLE_LINES, _NOTABLE_WIDTH = 200, 400

_running: dict[int, _Child] = {}


class _Output:
    """One pipe. Past the quota only its tail is held, and a few lines that look like failures."""

    def __init__(self, stream: Stream, index: int, fd: int, quota: int | None) -> None:
        self._stream, self._index, self._fd, self._quota = stream, index, fd, quota
        self._open = self._wanted = True
        self._reset()
        os.set_blocking(fd, False)
        stream.hub.watch(fd, self._read)

    def _reset(self) -> None:
        self._sent = self._held = self._skipped = 0
        self._tail: deque[bytes] = deque()
        self._notable: list[bytes] = []

    def _read(self) -> bool:
        try:
            chunk = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return False
        if not chunk:
            self._open = False
            self._stream.hub.unwatch(self._fd)
            os.close(self._fd)
        elif not self._wanted:
            pass
        elif self._quota is None or self._sent < self._quota:
            self._sent += len(chunk)
            self._stream.send(chunk, output=self._index)
        else:
            self._hold(chunk, self._quota)
        return bool(chunk)

    def _hold(self, chunk: bytes, quota: int) -> None:
        if not self._tail and sys.platform == "linux":
            with suppress(OSError):
                fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, _CHUNK)
        self._tail.append(chunk)
        self._held += len(chunk)
        while self._held - len(self._tail[0]) >= quota:
            dropped = self._tail.popleft()
            self._held -= len(dropped)
            self._skipped += len(dropped)
            for word in _NOTABLE:
                self._note(dropped, word)

    def _note(self, chunk: bytes, word: bytes) -> None:
        # A search for one byte is many times faster than a search for a word.
        at = chunk.find(word[:1])
        while at >= 0 and len(self._notable) < _NOTABLE_LINES and (at := chunk.find(word, at)) >= 0:
            start = max(chunk.rfind(b"\n", 0, at) + 1, at - _NOTABLE_WIDTH // 2)
            line = chunk[start : start + _NOTABLE_WIDTH].partition(b"\n")[0]
            self._notable.append(line)
            at = start + len(line)

    def flush(self) -> None:
        """Send what is held, and start a new quota."""
        if self._skipped:
            cut = f"\n[… {self._skipped:,} bytes of output were dropped here"
            cut += ", but for these lines …]" if self._notable else " …]"
            lines = [cut.encode(), *dict.fromkeys(self._notable), b""]
            self._stream.send(b"\n".join(lines), output=self._index)
        for chunk in self._tail:
            self._stream.send(chunk, output=self._index)
        self._reset()

    def finish(self) -> None:
        """A child left behind may hold the pipe: take what is there, and discard what follows."""
        for _ in range(4):
            if not (self._open and self._read()):
                break
        self.flush()
        self._wanted = False


class _Child:
    def __init__(self, stream: Stream, pid: int, stdin: int, outputs: list[_Output]) -> None:
        self._stream, self._pid, self._outputs = stream, pid, outputs
        self._stdin: int | None = stdin
        self._input, self._closing = bytearray(), False
        self.killed_for = ""
        os.set_blocking(stdin, False)

    def on_frame(self, head: dict[str, Any], data: bytes) -> None:
        if head.get("cancel"):
            kill([self._pid, *census(self._pid)])
        elif head.get("flush"):
            for output in self._outputs:
                output.flush()
            self._stream.send(flushed=True)
        else:
            self._input += data
            self._closing = bool(head.get("eof"))
            self._feed()

    def _feed(self) -> None:
        if self._stdin is None:
            return
        try:
            del self._input[: os.write(self._stdin, self._input)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._input, self._closing = bytearray(), True
        if self._input:
            self._stream.hub.watch(self._stdin, self._feed, write=True)
        elif self._closing:
            self._close_input()
        else:
            self._stream.hub.unwatch(self._stdin)

    def _close_input(self) -> None:
        if self._stdin is not None:
            self._stream.hub.unwatch(self._stdin)
            os.close(self._stdin)
            self._stdin = None

    def exited(self, status: int) -> None:
        self._close_input()
        for output in self._outputs:
            output.finish()
        left = False
        with suppress(OSError):
            os.killpg(self._pid, 0)
            left = True
        code = os.waitstatus_to_exitcode(status)
        if code and self.killed_for and self._outputs:
            words = f"\n[The sandbox killed processes: {self.killed_for}.]\n"
            self._stream.send(words.encode(), output=0)
        self._stream.end(code=code if code >= 0 else 128 - code, left_running=left, alone=alone())


def spawn(
    stream: Stream,
    data: bytes,
    argv: list[str],
    folder: str,
    env: dict[str, str],
    outputs: list[list[int]],
    quota: int | None,
    eof: bool,
) -> None:
    """Each item of `outputs` lists the child's descriptors that share one pipe."""
    os.chdir(folder)
    child_input, stdin = os.pipe()
    pipes = [os.pipe() for _ in outputs]
    # The child's ends move up first, so that placing one cannot overwrite another.
    ends = [child_input, *(write for _, write in pipes)]
    moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 100) for end in ends]
    try:
        places = [(end, fd) for end, fds in zip(moved, [[0], *outputs], strict=True) for fd in fds]
        pid = _start(argv, {**os.environ, **env}, places)
    except BaseException:
        ends += [stdin, *(read for read, _ in pipes)]
        raise
    finally:
        for fd in ends + moved:
            os.close(fd)
    readers = [_Output(stream, index, read, quota) for index, (read, _) in enumerate(pipes)]
    child = _running[pid] = _Child(stream, pid, stdin, readers)
    stream.on_frame = child.on_frame
    child.on_frame({"eof": eof}, data)


def _start(argv: list[str], env: dict[str, str], places: list[tuple[int, int]]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, end, fd) for end, fd in places]
    signals = (signal.SIGPIPE, signal.SIGXFSZ)
    # A Python that was built for an old C library, as conda's and uv's are, cannot do this.
    with suppress(NotImplementedError):
        return os.posix_spawnp(
            argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=signals
        )
    read, write = os.pipe()
    with open(read, "rb") as failure:
        try:
            if not (pid := os.fork()):
                try:
                    write = fcntl.fcntl(write, fcntl.F_DUPFD_CLOEXEC, 100)
                    os.setsid()
                    for number in signals:
                        signal.signal(number, signal.SIG_DFL)
                    for end, fd in places:
                        os.dup2(end, fd)
                    os.execve(argv[0] if "/" in argv[0] else _found(argv[0]) or "", argv, env)
                except BaseException as error:
                    os.write(write, b"%d" % (getattr(error, "errno", None) or errno.EINVAL))
                finally:
                    os._exit(127)
        finally:
            os.close(write)
        if said := failure.read():
            os.waitpid(pid, 0)
            raise OSError(int(said), os.strerror(int(said)))
    return pid


def _found(name: str) -> str | None:
    paths = (os.path.join(folder, name) for folder in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def which(stream: Stream, data: bytes, name: str) -> None:
    stream.end(path=_found(name))


def reap_with(hub: Hub) -> None:
    """Collect every child that ends, orphans included."""
    wake, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)

    def reap() -> None:
        os.read(wake, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if child := _running.pop(ended[0], None):
                    child.exited(ended[1])

    hub.watch(wake, reap)


def alone() -> bool:
    """Whether nothing that was started here still runs. Orphans count: they come to us."""
    if not hasattr(os, "waitid"):
        return not _running
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True
    return False


def announce(reason: str) -> None:
    for child in _running.values():
        child.killed_for = reason


def kill_all() -> None:
    if os.getpid() == 1:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        return
    # Stopped processes cannot fork, so the hunt ends.
    stopped: set[int] = set()
    while fresh := {*_running, *census(os.getpid())} - stopped:
        kill(list(fresh), signal.SIGSTOP)
        stopped |= fresh
    kill(list(stopped))


def kill(pids: list[int], number: int = signal.SIGKILL) -> None:
    for pid in pids:
        for send in (os.killpg, os.kill):
            with suppress(OSError):
                send(pid, number)


def census(ancestor: int) -> dict[int, tuple[int, int]]:
    """The threads and resident bytes of each descendant, where there is a /proc to find them in."""
    children: dict[int, list[int]] = {}
    sizes, page = {}, os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
                fields = stat.read().rpartition(b")")[2].split()
                sizes[pid] = int(fields[17]), int(fields[21]) * page
                children.setdefault(int(fields[1]), []).append(pid)
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return {pid: sizes[pid] for pid in found}
