"""The executor's start and end. Its channel arrives as standard input."""

import os
import signal
import sys

from . import files, processes
from .hub import Hub, Stream
from .kernel import call

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


def hello(
    stream: Stream,
    data: bytes,
    env: dict[str, str],
    folder: str,
    unreadable: str,
    unwritable: str,
    canary: str | None = None,
    grants: list[tuple[str, str]] | None = None,
    memory: int = 0,
    most: int = 0,
) -> None:
    """The first op. The environment comes this way so that `ps` never shows it."""
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    files.DENIED.update(read=unreadable, write=unwritable)
    version = 0
    if canary is not None:
        from . import jail, limits

        version = jail.confine(grants, canary)
        limits.impose(stream.hub, memory, most)
    stream.end(landlock=version, writable=os.access(folder, os.W_OK))


def serve() -> None:
    channel = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":
        # Commands must not find the channel under /proc, and orphans must come to us.
        call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # With no handler, the first process of a namespace cannot be signalled from inside it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    hub = Hub(channel)
    processes.reap_with(hub)
    try:
        hub.run()
    except SystemExit:
        processes.kill_all()
        os._exit(0)
    finally:
        processes.kill_all()
