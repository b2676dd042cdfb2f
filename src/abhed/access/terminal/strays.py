"""Catches what libraries and child processes write to stderr, which would tear the live area."""

import asyncio
import codecs
import os
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from abhed.access.terminal.paint import plain, wrapped
from abhed.access.terminal.screen import Screen
from abhed.core.text import without_escapes

_BAR_SECONDS = 3


@contextmanager
def stderr_on(screen: Screen) -> Iterator[None]:
    """It goes through a pseudo-terminal, because a download shows its progress only on one."""
    loop, (source, sink), unfinished = asyncio.get_running_loop(), os.openpty(), ""

    def show(text: str) -> None:
        nonlocal unfinished
        *lines, rest = without_escapes(unfinished + text).split("\n")
        # A progress bar redraws one line, after a carriage return.
        for line in filter(None, (each.rstrip().rpartition("\r")[2] for each in lines)):
            screen.print(wrapped(plain(line, "dim"), screen.width, "  "))
        unfinished = rest[max(rest.rfind("\r"), 0) :]
        if unfinished.startswith("\r") and unfinished.strip():
            screen.flash(unfinished.strip(), _BAR_SECONDS)

    def read() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # It ends when the last writer has gone, or the loop has closed.
        with suppress(OSError, RuntimeError), open(source, "rb", buffering=0) as stream:
            while data := stream.read(1 << 16):
                loop.call_soon_threadsafe(show, decoder.decode(data))

    tty.setraw(sink)
    termios.tcsetwinsize(sink, (24, screen.width - 2))
    # In a thread, or the loop could block on a write that only it can drain.
    threading.Thread(target=read, daemon=True).start()
    real = os.dup(2)
    os.dup2(sink, 2)
    os.close(sink)
    try:
        yield
    finally:
        os.dup2(real, 2)
        os.close(real)
