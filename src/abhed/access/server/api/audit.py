"""The tenant's own chain, exports and erasure."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from abhed.access.server.api.events import ChainState, json_array
from abhed.access.server.erasure import Erasure, erase
from abhed.access.server.export import exported
from abhed.access.server.operations import ADMIN, AUDITOR, Body, Call, Line, Who, gives, operation
from abhed.access.server.refusal import Refusal, missing
from abhed.core.errors import LogError
from abhed.data.team.audit import AUDIT

_OVERSEERS = Who(("auditor", "admin"))


class NewErasure(Body):
    reason: Line
    containing: Annotated[str, Field(min_length=8, max_length=100_000)] | None = None
    """Erase each event that holds this text, in subagents too. Null erases all, and the files."""


@operation("GET", "/v1/audit", _OVERSEERS, **gives("application/json", "Entry", many=True))
async def list_audit(
    call: Call,
    before: Annotated[int | None, Query(ge=1, lt=1 << 53, description="A `seq`.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """Sign-ins, admin changes, approvals and auditors' readings, newest first. Each is a `note`."""
    return json_array(await call.tenancy.audit.latest(before, limit))


@operation("GET", "/v1/audit/chain", _OVERSEERS)
async def verify_audit(call: Call) -> ChainState:
    try:
        return ChainState(AUDIT, True, len(await call.tenancy.audit.verified()), [], None)
    except LogError as error:
        return ChainState(AUDIT, False, 0, [], str(error))


@operation("GET", "/v1/audit/export", AUDITOR, **gives("application/x-ndjson"))
async def export_audit(
    call: Call, session: Annotated[str | None, Query(max_length=100)] = None
) -> Response:
    """One session, or else the whole tenant. `abhed admin verify` checks it offline."""
    if session is not None and await call.tenancy.sessions.get(session) is None:
        raise missing("session")
    await call.record("export", f"Exported {session or 'everything'}.", session=session)
    name = f"abhed-{session or call.tenancy.name}.jsonl"
    return StreamingResponse(
        exported(call.tenancy, session),
        media_type="application/x-ndjson",
        headers={"content-disposition": f'attachment; filename="{name}"'},
    )


@operation("POST", "/v1/sessions/{id}/erase", ADMIN)
async def erase_session(call: Call, id: str, body: NewErasure) -> Erasure:
    """Remove content for good. A tombstone stays, the chain verifies, and the session is over."""
    if (info := await call.tenancy.sessions.get(id)) is None:
        raise missing("session")
    if await call.tenancy.sessions.wakes(id) is not None:
        raise Refusal(409, "The session is running. Its owner must interrupt it first.")
    return await erase(call.tenancy, info, body.containing, body.reason, call.actor)
