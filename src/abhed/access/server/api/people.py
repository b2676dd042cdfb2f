"""The caller's own account, tokens and git credentials."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

from fastapi import Query
from pydantic import Field

from abhed.access.server.identity import ROLES, Caller, issue
from abhed.access.server.operations import ANYONE, DEVELOPER, Body, Call, Line, operation
from abhed.access.server.refusal import Refusal, missing
from abhed.core.settings.server import TeamRole
from abhed.core.version import VERSION
from abhed.data.team.people import Token, User
from abhed.data.team.table import Shown, now
from abhed.data.team.usage import Standing

Url = Annotated[
    str, Field(max_length=300, pattern=r"^https?://[A-Za-z0-9*.:\[\]-]+(/[!$-?A-~]*)?$")
]
SecretValue = Annotated[str, Field(min_length=1, max_length=65_536, pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class Me(Shown):
    user: User
    roles: list[TeamRole]
    """Those of this sign-in, which may be fewer than the user's."""
    operator: bool
    """An admin of the organisation, and so of every tenant."""
    csrf: str | None
    """With a cookie, send this as `X-CSRF-Token` in every request but a GET."""
    expires: datetime
    remotes: tuple[str, ...]
    self_approval: bool
    standing: Standing
    version: str


@dataclass(frozen=True)
class Colleague(Shown):
    id: str
    name: str


@dataclass(frozen=True)
class IssuedToken(Shown):
    secret: str
    """Shown this once."""
    token: Token


@dataclass(frozen=True)
class SecretInfo(Shown):
    name: str
    updated: datetime


class NewToken(Body):
    label: Line
    days: Annotated[float, Field(gt=0, le=36_500)] = 30
    roles: Annotated[list[TeamRole], Field(min_length=1)] = list(ROLES)
    """It gets those of them that its owner has."""

    def expiry(self, call: Caller) -> datetime:
        if self.days > (most := call.team.settings.token_days) and "days" in self.model_fields_set:
            raise Refusal(422, f"A token may last {most} days on this server.")
        return now() + timedelta(days=min(self.days, most))


class Credential(Body):
    url: Url
    """It is sent only to remotes under this URL."""
    username: Line
    password: SecretValue


@operation("GET", "/v1/me", ANYONE)
async def get_me(call: Call) -> Me:
    tenant, standing = await call.tenancy.meter.standing(call.user.id)
    roles = [role for role in ROLES if role in call.roles]
    terms = tenant.remotes, tenant.self_approval, standing
    return Me(call.user, roles, call.operator, call.csrf, call.expires, *terms, VERSION)


@operation("GET", "/v1/people", ANYONE)
async def list_people(call: Call) -> list[Colleague]:
    """The names of the tenant's users."""
    return [Colleague(user.id, user.name) for user in await call.tenancy.people.users()]


@operation("GET", "/v1/me/tokens", ANYONE)
async def list_own_tokens(call: Call) -> list[Token]:
    return await call.tenancy.people.tokens(call.user.id)


@operation("POST", "/v1/me/tokens", ANYONE, status_code=201)
async def create_own_token(call: Call, body: NewToken) -> IssuedToken:
    """Only a browser that has signed in through a provider can make one that outlives it."""
    expires, source = body.expiry(call), call.token
    if source is None or source.kind == "api" or source.parent:
        expires = min(expires, call.expires)
    roles = call.roles.intersection(body.roles)
    secret, token = await issue(call.tenancy, call.user, body.label, expires, roles=roles)
    await call.record("token", f"Made the token {body.label}.", token=token)
    return IssuedToken(secret, token)


@operation("DELETE", "/v1/me/tokens/{id}", ANYONE, status_code=204)
async def revoke_own_token(call: Call, id: str) -> None:
    token = await call.tenancy.people.token(id)
    if token is None or token.owner != call.user.id:
        raise missing("token")
    await call.tenancy.people.revoke(id)
    await call.record("token_revoked", f"Revoked the token {token.label}.", token=id)


@operation("GET", "/v1/me/credentials", DEVELOPER)
async def list_credentials(call: Call) -> list[SecretInfo]:
    """Your git credentials. Each is named by its URL."""
    return [
        SecretInfo(it.name, it.updated) for it in await call.tenancy.people.secrets(call.user.id)
    ]


@operation("PUT", "/v1/me/credentials", DEVELOPER, status_code=204)
async def put_credential(call: Call, body: Credential) -> None:
    await call.tenancy.put_secret(body.url, f"{body.username}:{body.password}", call.user.id)
    await call.record("credential", f"Set a git credential for {body.url}.")


@operation("DELETE", "/v1/me/credentials", DEVELOPER, status_code=204)
async def delete_credential(call: Call, url: Annotated[str, Query(max_length=300)]) -> None:
    if not await call.tenancy.people.delete_secret(call.user.id, url):
        raise missing("credential")
    await call.record("credential", f"Deleted the git credential for {url}.")
