"""Reads a GGUF file's trained window.

The `gguf` package's reader would take seconds: it indexes every token of the vocabulary.
"""

import mmap
import struct
from pathlib import Path

from abhed.core.errors import SettingsError

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))


def trained_window(path: Path) -> int | None:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SettingsError(
                f"{path} is not a GGUF file. Name a .gguf file, or a folder of safetensors."
            )
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                data.seek(16)
                for _ in range(_number(data, "Q")):
                    key = data.read(_number(data, "Q"))
                    value = _value(data, _number(data, "I"))
                    if key.endswith(b".context_length"):
                        return value
            except (struct.error, ValueError, LookupError, OverflowError, RecursionError):
                raise SettingsError(f"{path} is damaged or cut short. Fetch it again.") from None
    return None


def _number(data: mmap.mmap, code: str) -> int:
    return int(struct.unpack(f"<{code}", data.read(struct.calcsize(f"<{code}")))[0])


def _value(data: mmap.mmap, kind: int) -> int | None:
    """A number, or None for what is passed over."""
    if kind == _STRING:
        data.seek(_number(data, "Q"), 1)
    elif kind == _ARRAY:
        inner = _number(data, "I")
        for _ in range(_number(data, "Q")):
            _value(data, inner)
    else:
        return _number(data, _NUMBERS[kind])
    return None
