"""Which sessions and tenants a caller may reach."""

import re

from abhed.access.server.identity import Caller
from abhed.access.server.refusal import Refusal, missing
from abhed.access.server.team import Tenancy
from abhed.data.log import root_of
from abhed.data.team.sessions import EVERYONE, SessionInfo

SESSION_ID = r"^[A-Za-z0-9_-]{1,64}(\.[A-Za-z0-9_-]{1,64}){0,8}$"


async def _found(call: Caller, id: str) -> SessionInfo:
    info = await call.tenancy.sessions.get(root_of(id)) if re.fullmatch(SESSION_ID, id) else None
    if info is None or (
        id != info.id and id not in await call.tenancy.stores.events.children(info.id)
    ):
        raise missing("session")
    return info


async def is_open_to(call: Caller, info: SessionInfo) -> bool:
    if info.owner == call.user.id:
        return True
    return not {call.user.id, EVERYONE}.isdisjoint(await call.tenancy.sessions.readers(info.id))


async def readable(call: Caller, id: str, what: str) -> SessionInfo:
    """The root of a session or subagent. If only an auditor may read it, that goes on record."""
    info = await _found(call, id)
    if not await is_open_to(call, info):
        if "auditor" not in call.roles:
            raise missing("session")
        await call.record("read", f"Read {what} of session {id}.", session=id, owner=info.owner)
    return info


async def owned(call: Caller, id: str) -> SessionInfo:
    info = await _found(call, id)
    if not await is_open_to(call, info):
        raise missing("session")
    if info.owner != call.user.id or info.id != id:
        raise Refusal(403, "Only a session's owner can do that, and not to a subagent.")
    return info


def require_live(info: SessionInfo) -> None:
    if info.origin == "laptop":
        raise Refusal(409, "That session ran on a laptop. Only its record is here.")
    if info.erased:
        raise Refusal(409, "Part of that session was erased, so it cannot go on. Start another.")


async def managed(call: Caller, tenant: str) -> Tenancy:
    """For an admin: their own tenant, or any if they are the organisation's."""
    if tenant != call.tenancy.name and not call.operator:
        raise missing("tenant")
    tenancy = call.team.tenant(tenant)
    await tenancy.terms()
    return tenancy


async def record_in(
    call: Caller, tenancy: Tenancy, kind: str, text: str, /, **data: object
) -> None:
    """In the chain of the tenant that was changed, whoever changed it."""
    elsewhere = f"@{call.tenancy.name}" if tenancy.name != call.tenancy.name else ""
    await tenancy.audit.record(call.actor + elsewhere, kind, text, **data)
