"""The frames on the executor's channel: a stream number, a JSON head and raw bytes.

The harness opens a stream with a head that names an `op`. Either side may then send frames on it,
until the executor sends a head with `end`. JSON, because the harness must not trust this side.
"""

import json
import struct

_HEADER = struct.Struct("!III")
FRAME_LIMIT = 256 << 20


def pack(stream: int, head: object, data: bytes = b"") -> bytes:
    encoded = json.dumps(head).encode()
    return b"".join((_HEADER.pack(stream, len(encoded), len(data)), encoded, data))


def unpack(buffer: bytearray) -> list[tuple[int, bytes, bytes]]:
    """Remove the whole frames from the front of `buffer`, and return them."""
    frames, start = [], 0
    with memoryview(buffer) as view:
        while len(buffer) - start >= _HEADER.size:
            stream, head_size, data_size = _HEADER.unpack_from(buffer, start)
            if head_size + data_size > FRAME_LIMIT:
                raise ValueError("oversized frame")
            head = start + _HEADER.size
            data, end = head + head_size, head + head_size + data_size
            if end > len(buffer):
                break
            frames.append((stream, bytes(view[head:data]), bytes(view[data:end])))
            start = end
    del buffer[:start]
    return frames
