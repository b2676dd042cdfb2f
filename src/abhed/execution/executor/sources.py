"""Looks at many files in one exchange, for the search index."""

import os
import re
import stat
from contextlib import suppress

from .files import DENIED, open_regular
from .hub import Stream

_BATCH = 2 << 20


def stamps(stream: Stream, data: bytes, folder: str) -> None:
    """For each NUL-separated name, a stamp that starts with its size.

    The stamp is empty for a link, a denied file and whatever else is not a plain file. The names
    come from walks that follow no links, so they are not resolved here. `texts` does that.
    """
    denied = re.compile(DENIED.get("read") or "(?!)", re.DOTALL).fullmatch
    found = []
    for name in os.fsdecode(data).split("\0"):
        path = name if name.startswith("/") else f"{folder}/{name}"
        try:
            it = os.lstat(path)
        except OSError:
            found.append("")
            continue
        usable = stat.S_ISREG(it.st_mode) and not denied(path)
        found.append(f"{it.st_size}:{it.st_ino}:{it.st_ctime_ns}" if usable else "")
    stream.end("\0".join(found).encode())


def texts(stream: Stream, data: bytes, paths: list[str], limit: int) -> None:
    """The first few of the files. The size is -1 for one that is unreadable, binary or large."""
    sizes, contents, total = [], [], 0
    for path in paths:
        size = -1
        with suppress(OSError, ValueError), open_regular(path) as file:
            if (expected := os.fstat(file.fileno()).st_size) <= limit:
                content = file.read(expected)
                if b"\0" not in content:
                    contents.append(content)
                    size = len(content)
        sizes.append(size)
        if (total := total + max(size, 0)) > _BATCH:
            break
    stream.end(b"".join(contents), sizes=sizes)
