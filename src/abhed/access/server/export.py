"""Writes an export. `core.exports` describes the format, and checks it."""

from collections.abc import AsyncIterator
from hashlib import sha256

import msgspec

from abhed.access.server.team import Tenancy
from abhed.core.entry import Entry
from abhed.core.errors import LogError
from abhed.core.exports import PURPOSE, Header, Part, Signature
from abhed.data.team.audit import AUDIT
from abhed.data.team.sessions import SessionInfo
from abhed.data.team.table import now

_PAGE = 500


async def exported(tenancy: Tenancy, session: str | None) -> AsyncIterator[bytes]:
    digest = sha256()
    async for piece in _content(tenancy, session):
        digest.update(piece)
        yield piece
    yield _line(Signature(tenancy.team.keys.sign(PURPOSE, digest.digest())))


def _line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"


async def _content(tenancy: Tenancy, session: str | None) -> AsyncIterator[bytes]:
    yield _line(Header(1, tenancy.name, now(), tenancy.team.keys.public))
    if session is None:
        yield await _part(tenancy, AUDIT, None)
    before = None
    while page := await tenancy.sessions.listing("", "all", before=before, limit=_PAGE, id=session):
        for info in page:
            for agent in (info.id, *await tenancy.stores.events.children(info.id)):
                yield await _part(tenancy, agent, info)
        before = page[-1].created


async def _part(tenancy: Tenancy, chain: str, info: SessionInfo | None) -> bytes:
    """A chain that does not verify is named as such, and none of it is vouched for."""
    entries: list[Entry] = []
    problem = None
    try:
        if info is None:
            entries = await tenancy.audit.verified()
        else:
            count = await tenancy.stores.events.verify(chain)
            entries = (await tenancy.stores.events.read(chain))[:count]
    except LogError as error:
        problem = str(error)
    part = Part(
        chain,
        len(entries),
        problem,
        info.owner if info else None,
        bool(info and info.origin == "laptop"),
    )
    return _line(part) + b"".join(each.to_json().replace(b"\n", b" ") + b"\n" for each in entries)
