"""Puts Abhed's own files in the sandbox. Deny rules are for the agent's, and do not judge these."""

import os
from contextlib import suppress

from .hub import Stream


def put(stream: Stream, data: bytes, path: str, mode: int = 0o600) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
    stream.end()
