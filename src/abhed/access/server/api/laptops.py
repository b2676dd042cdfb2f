"""For terminals that work on their own checkouts: the policy that they take, and their events."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from typing import Annotated

import msgspec
from fastapi import Path, Request

from abhed.access.server.api.gateway import list_models
from abhed.access.server.api.reach import SESSION_ID
from abhed.access.server.clerk import Clerk
from abhed.access.server.identity import Caller
from abhed.access.server.operations import DEVELOPER, Call, operation
from abhed.access.server.refusal import Refusal
from abhed.core.entry import Entry
from abhed.core.errors import LogError
from abhed.core.events import Erased, Json, Note, Prompt, Started, Stopped
from abhed.core.settings.central import PROVIDER, PURPOSE, Policy, Report
from abhed.core.settings.layer import merged
from abhed.core.settings.server import tenant_layer
from abhed.core.text import one_line
from abhed.data.chain import TOMBSTONE
from abhed.data.log import root_of
from abhed.data.team.sessions import SessionInfo
from abhed.data.team.table import Shown, now

_OF_A_PROFILE = ("tool_calls", "dialect", "strategy", "working_limit", "images", "think_open")


@dataclass(frozen=True)
class SignedPolicy(Shown):
    policy: str
    """JSON, with the tenant, an expiry and a table of managed settings."""
    signature: str


@dataclass(frozen=True)
class Receipt(Shown):
    events: int
    """How many the server now has. Send those after that."""


@operation("GET", "/v1/laptop/policy", DEVELOPER)
async def get_laptop_policy(call: Call) -> SignedPolicy:
    team, tenant = call.team, await call.tenancy.terms()
    table, own = dict(tenant_layer(tenant.tenant, tenant.policy).table), team.base.settings
    models = [each for each in (await list_models(call)).data if each.usable]
    chosen = table.pop("model", None) or next((it.id for it in models if it.default), None)
    table["limits"] = table.get("limits", {}) | {"models": [f"{PROVIDER}:{it.id}" for it in models]}
    table["models"] = {
        f"{PROVIDER}:{it.id}": {
            key: it.profile[key] for key in _OF_A_PROFILE if it.profile.get(key) is not None
        }
        for it in models
    }
    rules = {"deny": list(own.permissions.deny), "ask": list(own.permissions.ask)}
    expires = now() + timedelta(hours=team.settings.policy_hours)
    policy = Policy(
        1,
        tenant.tenant,
        expires,
        merged({"permissions": rules}, table),
        chosen and f"{PROVIDER}:{chosen}",
    )
    content = msgspec.json.encode(policy)
    return SignedPolicy(content.decode(), team.keys.sign(PURPOSE, content))


_REPORT = {"application/json": {"schema": {"$ref": "#/components/schemas/Report"}}}


@operation(
    "POST",
    "/v1/laptop/sessions/{id}",
    DEVELOPER,
    openapi_extra={"requestBody": {"required": True, "content": _REPORT}},
)
async def report_events(
    call: Call, id: Annotated[str, Path(pattern=SESSION_ID)], request: Request
) -> Receipt:
    """Append to the server's own chain of a laptop's session. Events that it has are skipped."""
    try:
        report = msgspec.json.decode(await request.body(), type=Report)
    except (ValueError, RecursionError) as error:
        raise Refusal(422, f"Those are not events: {error}.") from None
    if any(_speaks_for_the_server(each.event) for each in report.events):
        raise Refusal(422, "Only the server erases events.")
    tenancy, info = call.tenancy, await _claimed(call, root_of(id))
    try:
        entries, count = await _append(call, id, report)
    except LogError:
        # Another server has written to it since this one last did.
        entries, count = await _append(call, id, report)
    await Clerk(tenancy, info).file(entries)
    for entry in entries:
        call.team.bus.publish(tenancy.name, id, entry)
    if id == info.id and (changes := _changes(info, entries)):
        await tenancy.sessions.update(id, **changes)
        tenancy.announce(id)
    return Receipt(count)


async def _append(call: Caller, id: str, report: Report) -> tuple[list[Entry], int]:
    tenancy, entries = call.tenancy, list[Entry]()
    async with call.team.held.use(tenancy.name, tenancy.stores.events, id) as held:
        # Even an empty append shows whether this is still the session's writer.
        await held.log.append([])
        new = report.events[held.events - report.after :] if report.after <= held.events else []
        for by, group in groupby(new, lambda each: each.by):
            actor = call.actor if by == "user" else by
            entries += await held.log.append([each.event for each in group], actor=actor)
        if entries:
            await held.log.append([], sync=True)
        held.events += len(entries)
        return entries, held.events


def _speaks_for_the_server(event: object) -> bool:
    return isinstance(event, Erased) or (isinstance(event, Note) and event.kind == TOMBSTONE)


async def _claimed(call: Caller, id: str) -> SessionInfo:
    sessions = call.tenancy.sessions
    if (info := await sessions.get(id)) is None:
        await sessions.add(
            SessionInfo(call.tenancy.name, id, call.user.id, "", "laptop", now(), now())
        )
        info = await sessions.get(id)
    if info is None or (info.owner, info.origin) != (call.user.id, "laptop") or info.erased:
        raise Refusal(409, "That session's id is taken, or its record is closed. Start another.")
    return info


def _changes(info: SessionInfo, entries: list[Entry]) -> Json:
    changes: Json = {}
    for entry in entries:
        match entry.event:
            case Started(setup):
                changes |= {"status": "running", "reason": None, "model": setup.model}
            case Prompt(text) if not info.title:
                changes.setdefault("title", one_line(text, 80))
            case Stopped(reason):
                changes |= {"status": "idle", "reason": reason}
    return changes
