"""Does what a session is owed, from its inbox and its log alone. Any runner can call this."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from msgspec.structs import replace

from abhed.access.server.clerk import Clerk
from abhed.access.server.pool import TenantRouter
from abhed.access.server.team import Tenancy
from abhed.access.server.terms import session_config, tenant_permits
from abhed.control.effects import Wait
from abhed.control.session import Session
from abhed.control.step import step
from abhed.core.entry import Delta, Entry
from abhed.core.errors import AbhedError, SandboxError, SettingsError
from abhed.core.events import Note, Reply, Stopped, StopReason
from abhed.core.inbox import Interrupt, Say
from abhed.core.settings.layer import merged
from abhed.core.settings.schema import Config
from abhed.data.team.people import Tenant
from abhed.data.team.sessions import SessionInfo, Status
from abhed.data.team.usage import Standing
from abhed.inference.providers import model_for
from abhed.runtime import open_session
from abhed.sdk import Approval, Item, watch

Place = Callable[[], AbstractAsyncContextManager[object]]

_PARKED = "It waits for an approval, and has given up its sandbox until then."
_RESTARTING = "The server is stopping. The session goes on when it is back."
_NEW_POLICY = "The tenant's policy has changed. The session goes on under the new one."


class Run:
    def __init__(self, tenancy: Tenancy, id: str) -> None:
        self._tenancy, self._id = tenancy, id
        self._session: Session | None = None
        self._leaving = self._queued = False
        self._reading = asyncio.Lock()

    def leave(self) -> None:
        """Stop, and leave the session owed, so that it goes on elsewhere or later."""
        self._leaving = True
        if self._session:
            self._session.interrupt("shutdown", _RESTARTING)

    async def until_settled(self, place: Place = nullcontext) -> None:
        """`place` is held for as long as there is a sandbox."""
        sessions, going_on = self._tenancy.sessions, True
        while not self._leaving and (wakes := await sessions.wakes(self._id)) is not None:
            stopped = await self._once(place, going_on=going_on)
            if stopped and stopped.reason == "interrupted":
                await self._read_inbox(interrupted=True)
            detail = stopped.detail if stopped and stopped.reason == "shutdown" else None
            going_on = detail is not None
            if detail in (_RESTARTING, _NEW_POLICY):
                continue
            await self._settle(wakes, "waiting" if detail == _PARKED else "idle")

    async def nudge(self) -> None:
        """An interrupt must not wait for the session to get its place."""
        async with self._reading:
            wakes = await self._tenancy.sessions.wakes(self._id) if self._queued else None
            if wakes is not None and (await self._read_inbox())[1]:
                await self._settle(wakes, "idle")

    async def _settle(self, wakes: int, status: Status) -> None:
        if status == "idle":
            await self._tenancy.approvals.lapse(self._id)
        await self._tenancy.sessions.settle(self._id, wakes, status)
        self._tenancy.announce(self._id)

    async def give_up(self) -> None:
        """After `until_settled` has raised, as it does on a damaged log."""
        sessions = self._tenancy.sessions
        await sessions.update(self._id, reason="internal_error")
        if (wakes := await sessions.wakes(self._id)) is not None:
            await self._settle(wakes, "idle")

    async def _once(self, place: Place, *, going_on: bool) -> Stopped | None:
        """Without `going_on`, it runs only if something new has been said."""
        said, stopped = await self._read_inbox()
        if stopped or not (said or going_on):
            return stopped
        self._queued = True
        async with place():
            async with self._reading:
                self._queued = False
            if self._leaving:
                return Stopped("shutdown", _RESTARTING)
            if await self._tenancy.sessions.wakes(self._id) is None:
                return None
            try:
                return (await self._read_inbox())[1] or await self._drive(await self._info())
            except AbhedError as error:
                reason: StopReason = (
                    "sandbox_error" if isinstance(error, SandboxError) else "internal_error"
                )
                return await self._end(Stopped(reason, str(error)))

    async def _info(self) -> SessionInfo:
        info = await self._tenancy.sessions.get(self._id)
        assert info is not None, "sessions are never removed"
        return info

    async def _read_inbox(self, *, interrupted: bool = False) -> tuple[bool, Stopped | None]:
        """Whether anything has been said. An interrupt cancels all that came before it.

        With `interrupted`, a run has just taken one, so the steering that it did not hear goes too.
        """
        log, _ = await self._tenancy.stores.events.drive(self._id)
        try:
            letters = await log.letters()
            interrupts = [each for each in letters if isinstance(each.letter, Interrupt)]
            last = interrupts[-1].id if interrupts else 0
            for each in letters:
                steers = isinstance(each.letter, Say) and not each.letter.task
                before = each.id <= last and isinstance(each.letter, Interrupt | Say)
                if before or (interrupted and steers):
                    dropped = isinstance(each.letter, Say)
                    text = "A message was not delivered." if dropped else "Asked to stop."
                    note = Note("interrupt", text)
                    self._publish(await log.append([note], actor=each.actor, taking=each.id))
        finally:
            await log.close()
        said = any(isinstance(each.letter, Say) and each.id > last for each in letters)
        if interrupts and not (said or interrupted):
            return False, await self._end(Stopped("interrupted"))
        return said, None

    async def _end(self, stopped: Stopped) -> Stopped:
        """An ending that came about with no session open."""
        log, _ = await self._tenancy.stores.events.drive(self._id)
        try:
            entries = await log.append([stopped], sync=True)
        finally:
            await log.close()
        self._publish(entries)
        await Clerk(self._tenancy, await self._info()).file(entries)
        await self._tenancy.sessions.update(self._id, reason=stopped.reason)
        return stopped

    def _publish(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._tenancy.team.bus.publish(self._tenancy.name, entry.envelope.session, entry)

    async def _drive(self, info: SessionInfo) -> Stopped:
        tenancy = self._tenancy
        tenant, standing = await tenancy.meter.standing(info.owner)
        if refusal := standing.refusal():
            return await self._end(Stopped("budget", refusal))
        config = await self._config(info, tenant, standing)
        async with open_session(
            config,
            resume=self._id,
            attended=True,
            stores=tenancy.stores,
            user=f"user:{info.owner}",
            tenant=tenancy.name,
            router=TenantRouter(tenancy.team.pool, config, tenancy.cache_salt),
        ) as session:
            changes = {"status": "running", "model": session.setup.model, "reason": None}
            await tenancy.sessions.update(self._id, **changes)
            tenancy.announce(self._id)
            if self._leaving:
                return Stopped("shutdown", _RESTARTING)
            self._session = session
            try:
                stopped = await self._attend(session, Clerk(tenancy, info), tenant)
            finally:
                self._session = None
        await tenancy.sessions.update(self._id, reason=stopped.reason)
        return stopped

    async def _config(self, info: SessionInfo, tenant: Tenant, standing: Standing) -> Config:
        """What is left of the quotas becomes the run's own limits, which no request can pass."""
        team, tokens = self._tenancy.team, standing.tokens_left()
        options = merged(info.options, {"sandbox": {"env": await self._tenancy.secrets()}})
        left = {
            "max_turns": standing.requests_left(),
            "max_tokens": tokens and tokens + info.tokens,
        }
        options |= {key: min(it, options.get(key) or it) for key, it in left.items() if it}
        folder = team.workspaces.folder(info.tenant, info.id)
        base = replace(team.base, home=team.workspaces.home(info.tenant, info.id))
        config = session_config(base, team.settings, tenant, folder, options)
        if (model := model_for(config)) and not tenant_permits(team.base, tenant, model):
            raise SettingsError(f"The policy of {info.tenant} does not allow the model {model}.")
        return config

    async def _attend(self, session: Session, clerk: Clerk, tenant: Tenant) -> Stopped:
        bus, name = self._tenancy.team.bus, self._tenancy.name
        heard: list[Entry | Approval] = []
        due = asyncio.Event()

        def hear(item: Item) -> None:
            if isinstance(item, Delta):
                bus.publish(name, item.session, item)
                return
            heard.append(item)
            if isinstance(item, Entry):
                self._publish([item])
            # One transaction a turn: the rest waits for the next reply.
            if clerk.open or isinstance(item, Approval) or isinstance(item.event, Reply):
                due.set()

        unwatch = watch(session, hear)
        work = asyncio.create_task(session.run())
        work.add_done_callback(lambda _: due.set())
        try:
            while heard or not work.done():
                await self._wait(session, due, parking=bool(clerk.open))
                items, heard[:] = heard[:], []
                await self._review(session, clerk, tenant, items)
                if work.done():
                    due.set()
            return work.result()
        finally:
            unwatch()
            work.cancel()
            await asyncio.wait([work])

    async def _wait(self, session: Session, due: asyncio.Event, *, parking: bool) -> None:
        try:
            async with asyncio.timeout(
                self._tenancy.team.settings.park_seconds if parking else None
            ):
                await due.wait()
        except TimeoutError:
            if _only_waits(session):
                session.interrupt("shutdown", _PARKED)
        due.clear()

    async def _review(
        self, session: Session, clerk: Clerk, tenant: Tenant, items: list[Entry | Approval]
    ) -> None:
        entries = [item for item in items if isinstance(item, Entry)]
        for item in items:
            await clerk.track(item)
        terms, standing = await clerk.file(entries)
        # A last answer is let through: only further requests would cost more.
        if any(isinstance(each.event, Reply) and each.event.calls for each in entries):
            if refusal := standing.refusal():
                session.interrupt("budget", refusal)
            elif terms.policy != tenant.policy:
                session.interrupt("shutdown", _NEW_POLICY)


def _only_waits(session: Session) -> bool:
    """Whether every agent waits for an approval or its subagents, so that nothing is cut off."""
    for journal in session.parts.journals.values():
        calls = [call for call in journal.state.calls.values() if call.observation is None]
        delegating = calls and all(call.action.tool == "task" for call in calls)
        if not (delegating or (calls and isinstance(step(journal.state), Wait))):
            return False
    return True
