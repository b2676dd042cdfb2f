"""Who is calling: tokens, the users that a provider vouches for, and their roles."""

import hmac
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal, get_args

from abhed.access.server.refusal import Refusal
from abhed.access.server.team import Team, Tenancy
from abhed.core.settings.server import ORGANISATION, TeamRole
from abhed.data.team.people import Token, User, holder_of
from abhed.data.team.table import now

ROLES: tuple[TeamRole, ...] = get_args(TeamRole)
PREFIX = "abhed_"


@dataclass(frozen=True)
class Caller:
    team: Team
    tenancy: Tenancy
    user: User
    roles: frozenset[TeamRole]
    expires: datetime
    token: Token | None = None
    """None for a provider's bearer token."""

    @property
    def actor(self) -> str:
        return f"user:{self.user.id}"

    @property
    def operator(self) -> bool:
        """An admin of the organisation, and so of every tenant."""
        return "admin" in self.roles and self.tenancy.name == ORGANISATION

    @property
    def csrf(self) -> str | None:
        """What a browser must send with each change. Other sites cannot learn it."""
        browser = self.token and self.token.kind == "browser"
        return (
            self.team.keys.derive("csrf", self.token.id).hex() if self.token and browser else None
        )

    def proves_origin(self, csrf: str) -> bool:
        return hmac.compare_digest(csrf.encode(), (self.csrf or "").encode()) and bool(csrf)

    async def record(self, kind: str, text: str, /, **data: object) -> None:
        await self.tenancy.audit.record(self.actor, kind, text, **data)

    async def still_holds(self) -> bool:
        """For a stream, which may outlive the right to it."""
        user = await self.tenancy.people.user(self.user.id)
        kept = self.token is None or await self.tenancy.people.token(self.token.id) is not None
        able = user is not None and not user.disabled and self.roles <= set(user.roles)
        return kept and able and self.expires > now()


def refused(why: str = "That token is unknown, expired or revoked.") -> Refusal:
    return Refusal(401, f"{why} Sign in again.")


def _id_of(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()[:40]


async def issue(
    tenancy: Tenancy,
    user: User,
    label: str,
    expires: datetime,
    *,
    roles: Iterable[TeamRole] = ROLES,
    kind: Literal["api", "browser"] = "api",
    parent: str | None = None,
) -> tuple[str, Token]:
    secret = PREFIX + secrets.token_urlsafe(32)
    held = tuple(role for role in ROLES if role in roles and role in user.roles)
    token = Token(tenancy.name, _id_of(secret), user.id, label, kind, held, now(), expires, parent)
    await tenancy.people.put_token(token)
    return secret, token


async def by_token(team: Team, secret: str, kind: Literal["api", "browser"]) -> Caller:
    found = await holder_of(team.database, _id_of(secret))
    if found is None or found[0].kind != kind or found[1].disabled:
        raise refused()
    token, user = found
    roles = frozenset(token.roles) & frozenset(user.roles)
    return Caller(team, team.tenant(token.tenant), user, roles, token.expires, token)


async def vouched(team: Team, id: str, name: str, groups: Collection[str]) -> User:
    """The first of the settings' groups that matches picks the tenant. Its roles there add up."""
    matching = [group for group in team.settings.groups if group.name in groups]
    tenancy = team.tenant(matching[0].tenant if matching else ORGANISATION)
    granted = {role for each in matching if each.tenant == tenancy.name for role in each.roles}
    roles = tuple(role for role in ROLES if role in granted)
    # Someone who has left a group loses what it gave, API tokens included.
    for tenant in {group.tenant for group in team.settings.groups}:
        people, held = team.tenant(tenant).people, roles if tenant == tenancy.name else ()
        known = await people.user(id)
        if (known.name, known.roles) != (name, held) if known else held:
            await people.vouch(User(tenant, id, name, held))
    user = await tenancy.people.user(id)
    if user is None or not user.roles or user.disabled:
        why = "is disabled" if user and user.disabled else "is in no group that has a role"
        await tenancy.audit.record(f"user:{id}", "sign_in_refused", f"{name} {why}.")
        raise Refusal(403, f"{name} {why} on this server. Ask an admin.")
    return user
