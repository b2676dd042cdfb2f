"""What reading a streamed reply costs the harness."""

import json
import time

from abhed.inference.reader import ReplyReader
from abhed.inference.servers.chat import ChatDecoder
from abhed.inference.servers.stream import Events


def _seconds(chunks: list[bytes]) -> float:
    events, decoder = Events(), ChatDecoder(ReplyReader((), lambda kind, text: None))
    began = time.process_time()
    for chunk in chunks:
        for event in events.feed(chunk):
            decoder.feed(event)
    return time.process_time() - began


def _event(text: str) -> bytes:
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": text}}]}).encode()


def measure() -> dict[str, float]:
    tokens = [_event(f" word{number}") for number in range(50_000)]
    large = _event(" ".join(map(str, range(1_250_000))))
    pieces = [large[at : at + 64] for at in range(0, len(large), 64)]
    return {
        "streamed_token_us": _seconds(tokens) / len(tokens) * 1e6,
        "one_9_mb_event_in_64_byte_chunks_ms": _seconds(pieces) * 1e3,
    }
