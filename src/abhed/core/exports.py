"""A team server's signed export, and the check of one, which needs no server.

It is JSON lines: a `Header`; for each chain a `Part` and then its entries; and last a `Signature`
over the SHA-256 of all the lines before it.
"""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct

from abhed.core.errors import LogError
from abhed.core.signatures import is_signed

PURPOSE = "abhed export"


class Header(Struct, frozen=True):
    export: Literal[1]
    tenant: str
    time: datetime
    key: str


class Part(Struct, frozen=True):
    chain: str
    events: int
    problem: str | None
    """Why the chain did not verify when it was exported."""
    owner: str | None
    self_reported: bool


class Signature(Struct, frozen=True):
    signature: str


def verify_export(lines: Iterable[bytes], key: str) -> tuple[Header, list[Part]]:
    """`key` must come from somewhere other than the export."""
    digest, remaining, parts = sha256(), iter(lines), []
    try:
        digest.update(line := next(remaining))
        header = msgspec.json.decode(line, type=Header)
        while not (line := next(remaining)).startswith(b'{"signature"'):
            digest.update(line)
            parts.append(part := msgspec.json.decode(line, type=Part))
            for _ in range(part.events):
                digest.update(next(remaining))
        signature = msgspec.json.decode(line, type=Signature).signature
    except StopIteration:
        raise LogError("The export ends before its signature: it was cut short.") from None
    except ValueError as error:
        raise LogError(f"The export was changed, or a newer Abhed wrote it: {error}.") from None
    if header.key != key:
        raise LogError(f"The export names another key: {header.key}")
    if any(remaining) or not is_signed(key, signature, PURPOSE, digest.digest()):
        raise LogError("The export does not match its signature: it was changed.")
    return header, parts
