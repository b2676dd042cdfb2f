"""What admins manage: tenants, users, tokens and secrets."""

import re
from dataclasses import replace
from typing import Annotated

from fastapi import Path
from pydantic import Field

from abhed.access.server.api.people import IssuedToken, NewToken, SecretInfo, SecretValue, Url
from abhed.access.server.api.reach import managed, record_in
from abhed.access.server.identity import ROLES, issue
from abhed.access.server.operations import ADMIN, OPERATOR, Body, Call, Line, operation
from abhed.access.server.refusal import Refusal, missing
from abhed.access.server.team import Team
from abhed.access.server.tiers import SHARED_KERNEL
from abhed.core.secrets import SHORTEST
from abhed.core.settings.server import TeamRole, tenant_layer
from abhed.data.team.people import Quotas, Tenant, Token, User, all_tenants
from abhed.data.team.table import now

TENANT_NAME = r"^[a-z][a-z0-9-]{0,39}$"
_RESERVED = ("local", "keys")
"""The tenant of a laptop's own log, and the folder beside the tenants'."""
_STEERS_PROGRAMS = r"PATH|HOME|ENV|BASH_ENV|SHELL|(LD_|GIT_|PYTHON).*"
Limit = Annotated[int, Field(ge=0, lt=1 << 53)] | None


class NewTenant(Body):
    tenant: Annotated[str, Field(pattern=TENANT_NAME)]


class NewQuotas(Body):
    tokens_per_day: Limit = None
    user_tokens_per_day: Limit = None
    user_requests_per_day: Limit = None
    running_sessions: Limit = None
    user_running_sessions: Limit = None


class TenantChange(Body):
    """What is left out stays as it is."""

    policy: Annotated[str, Field(max_length=1 << 20)] | None = None
    """TOML: `model`, `mode`, the budgets, `[permissions]`, `[conduct]` and `[limits]`."""
    self_approval: bool | None = None
    remotes: Annotated[list[Url], Field(max_length=200)] | None = None
    """Only the organisation's admins may set this."""
    quotas: NewQuotas | None = None
    """Only the organisation's admins may set this. It replaces them all."""


class UserChange(Body):
    """What is left out stays as it is."""

    name: Line | None = None
    roles: list[TeamRole] | None = None
    disabled: bool | None = None


class TokenFor(NewToken):
    user: Line


class NewSecret(Body):
    value: SecretValue


async def add_tenant(team: Team, name: str) -> Tenant:
    if name in _RESERVED or not re.fullmatch(TENANT_NAME, name):
        raise Refusal(422, f"A tenant cannot be named {name}.")
    if team.base.settings.sandbox.tier is None and await all_tenants(team.database):
        raise Refusal(409, SHARED_KERNEL)
    if not await team.tenant(name).people.found(tenant := Tenant(name, now())):
        raise Refusal(409, f"The tenant {name} exists.")
    return tenant


@operation("GET", "/v1/tenants", ADMIN)
async def list_tenants(call: Call) -> list[Tenant]:
    """All for the organisation's admins, and otherwise your own."""
    return await all_tenants(call.team.database) if call.operator else [await call.tenancy.terms()]


@operation("POST", "/v1/tenants", OPERATOR, status_code=201)
async def create_tenant(call: Call, body: NewTenant) -> Tenant:
    tenant = await add_tenant(call.team, body.tenant)
    await call.record("tenant", f"Made the tenant {body.tenant}.")
    return tenant


@operation("PATCH", "/v1/tenants/{tenant}", ADMIN)
async def change_tenant(call: Call, tenant: str, body: TenantChange) -> Tenant:
    """Running sessions take up a new policy within a turn."""
    tenancy, changes = await managed(call, tenant), body.model_dump(exclude_none=True)
    if {"remotes", "quotas"} & set(changes) and not call.operator:
        raise Refusal(403, "Only the organisation's admins set remotes and quotas.")
    if body.policy is not None:
        tenant_layer(tenant, body.policy)
    if body.quotas:
        changes["quotas"] = Quotas(**changes["quotas"])
    if changes:
        await record_in(call, tenancy, "tenant", f"Changed {', '.join(changes)}.", **changes)
        await tenancy.people.amend(**changes)
    return await tenancy.terms()


@operation("GET", "/v1/tenants/{tenant}/users", ADMIN)
async def list_users(call: Call, tenant: str) -> list[User]:
    return await (await managed(call, tenant)).people.users()


@operation("PUT", "/v1/tenants/{tenant}/users/{id:path}", ADMIN)
async def put_user(call: Call, tenant: str, id: str, body: UserChange) -> User:
    """Add or change a user. One who signs in through a provider can only be disabled."""
    tenancy = await managed(call, tenant)
    known = await tenancy.people.user(id)
    if known is None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}", id):
        raise Refusal(422, "A user's id has up to 64 letters, digits and marks from ._+-")
    if ":" in id and (body.roles is not None or body.name):
        raise Refusal(409, "The provider's groups set that user's roles.")
    changes = body.model_dump(exclude_none=True)
    if body.roles is not None:
        changes["roles"] = tuple(role for role in ROLES if role in body.roles)
    user = replace(known or User(tenant, id, id, ()), **changes)
    if (tenant, id) == (call.tenancy.name, call.user.id) and (
        user.disabled or "admin" not in user.roles
    ):
        raise Refusal(409, "You would lock yourself out. Ask another admin.")
    await record_in(call, tenancy, "user", f"Set the user {id}.", user=user)
    await tenancy.people.put_user(user)
    return user


@operation("GET", "/v1/tenants/{tenant}/tokens", ADMIN)
async def list_tokens(call: Call, tenant: str) -> list[Token]:
    return await (await managed(call, tenant)).people.tokens(None)


@operation("POST", "/v1/tenants/{tenant}/tokens", ADMIN, status_code=201)
async def create_token(call: Call, tenant: str, body: TokenFor) -> IssuedToken:
    """For a user that an admin added. Those who sign in through a provider make their own."""
    tenancy = await managed(call, tenant)
    if (user := await tenancy.people.user(body.user)) is None:
        raise missing("user")
    if ":" in user.id:
        raise Refusal(403, "Users who sign in through a provider make their own tokens.")
    secret, token = await issue(tenancy, user, body.label, body.expiry(call), roles=body.roles)
    await record_in(call, tenancy, "token", f"Made a token for {user.id}.", token=token)
    return IssuedToken(secret, token)


@operation("DELETE", "/v1/tenants/{tenant}/tokens/{id}", ADMIN, status_code=204)
async def revoke_token(call: Call, tenant: str, id: str) -> None:
    tenancy = await managed(call, tenant)
    if (token := await tenancy.people.token(id)) is None:
        raise missing("token")
    await tenancy.people.revoke(id)
    await record_in(call, tenancy, "token_revoked", f"Revoked a token of {token.owner}.", token=id)


@operation("GET", "/v1/tenants/{tenant}/secrets", ADMIN)
async def list_secrets(call: Call, tenant: str) -> list[SecretInfo]:
    found = await (await managed(call, tenant)).people.secrets("")
    return [SecretInfo(each.name, each.updated) for each in found]


@operation("PUT", "/v1/tenants/{tenant}/secrets/{name}", ADMIN, status_code=204)
async def put_secret(
    call: Call,
    tenant: str,
    name: Annotated[str, Path(pattern=r"^[A-Z][A-Z0-9_]{0,99}$")],
    body: NewSecret,
) -> None:
    """A variable for the commands of the tenant's sessions. It is masked in what they record."""
    tenancy = await managed(call, tenant)
    if re.fullmatch(_STEERS_PROGRAMS, name):
        raise Refusal(422, f"{name} changes how programs run. Choose another name.")
    if len(body.value.strip()) < SHORTEST:
        raise Refusal(422, f"A secret needs {SHORTEST} characters, or it cannot be masked.")
    await record_in(call, tenancy, "secret", f"Set the secret {name}.")
    await tenancy.put_secret(name, body.value)


@operation("DELETE", "/v1/tenants/{tenant}/secrets/{name}", ADMIN, status_code=204)
async def delete_secret(call: Call, tenant: str, name: str) -> None:
    tenancy = await managed(call, tenant)
    if not await tenancy.people.delete_secret("", name):
        raise missing("secret")
    await record_in(call, tenancy, "secret", f"Deleted the secret {name}.")
