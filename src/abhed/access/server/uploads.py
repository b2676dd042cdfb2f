"""Holds an upload among the tenant's artifacts, until a session is made of it."""

import os
from datetime import timedelta

from abhed.access.server.refusal import missing
from abhed.access.server.team import Tenancy

_LIFE = timedelta(days=1)
_TICKET = "upload "
_MARK = 16
"""Random bytes in front give each upload a key of its own, so deleting it deletes nothing else."""


async def keep(tenancy: Tenancy, user: str, content: bytes) -> str:
    key = await tenancy.stores.artifacts.put(os.urandom(_MARK) + content)
    await tenancy.people.put_ticket(_TICKET + key, {"user": user}, _LIFE)
    return key


async def read(tenancy: Tenancy, user: str, key: str) -> bytes:
    own = await tenancy.people.ticket(_TICKET + key) == {"user": user}
    if not own or (content := await tenancy.stores.artifacts.get(key)) is None:
        raise missing("upload")
    return content[_MARK:]


async def discard(tenancy: Tenancy, key: str) -> None:
    await tenancy.stores.artifacts.delete(key)
    await tenancy.people.take_ticket(_TICKET + key)


async def discard_unused(tenancy: Tenancy) -> None:
    for id in await tenancy.people.expired_tickets():
        if id.startswith(_TICKET):
            await discard(tenancy, id.removeprefix(_TICKET))
