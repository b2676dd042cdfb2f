"""Furnishes the sandbox's own home folder."""

import os

from .hub import Stream


def furnish(stream: Stream, data: bytes, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = os.path.join(os.environ["HOME"], name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
    stream.end()
