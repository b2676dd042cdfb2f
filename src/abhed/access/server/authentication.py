"""From what a request carries to who is calling."""

from datetime import UTC, datetime

from fastapi import Request

from abhed.access.server.identity import PREFIX, Caller, by_token, refused, vouched
from abhed.access.server.refusal import Refusal
from abhed.access.server.team import Team

COOKIE, CSRF_HEADER = "abhed_session", "x-csrf-token"


def count_attempt(team: Team, address: str) -> None:
    team.rates.count(f"address {address}", team.settings.sign_ins_per_minute)


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


async def by_bearer(team: Team, authorization: str) -> Caller:
    scheme, _, secret = authorization.strip().partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise Refusal(401, "Sign in, or send a token as `Authorization: Bearer`.")
    if secret.startswith(PREFIX) or team.oidc is None:
        return await by_token(team, secret, "api")
    if not secret.isascii():
        raise refused()
    person, expiry = await team.oidc.bearer(secret)
    user, expires = await vouched(team, *person), datetime.fromtimestamp(expiry, UTC)
    return Caller(team, team.tenant(user.tenant), user, frozenset(user.roles), expires)


async def caller_of(team: Team, request: Request) -> Caller:
    authorization, cookie = request.headers.get("authorization"), request.cookies.get(COOKIE)
    try:
        if authorization is not None or cookie is None:
            return await by_bearer(team, authorization or "")
        caller = await by_token(team, cookie, "browser")
    except Refusal:
        count_attempt(team, address_of(request))
        raise
    if request.method != "GET" and not caller.proves_origin(request.headers.get(CSRF_HEADER, "")):
        raise Refusal(403, "With a cookie, send the `csrf` of /v1/me as X-CSRF-Token.")
    return caller
