"""Signing in and out: a browser by a token, OIDC or SAML, and a terminal by the device flow."""

import asyncio
import hmac
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Literal, TypeVar
from urllib.parse import parse_qs, urlencode, urlsplit

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from abhed.access.server.api.people import IssuedToken, Me, get_me
from abhed.access.server.authentication import COOKIE, address_of
from abhed.access.server.identity import by_token, issue, vouched
from abhed.access.server.oidc import Person
from abhed.access.server.operations import ANYONE, PUBLIC, Body, Call, Server, gives, operation
from abhed.access.server.refusal import Refusal
from abhed.access.server.team import Team
from abhed.core.events import Json
from abhed.core.settings.server import ORGANISATION
from abhed.data.team.people import People, User
from abhed.data.team.table import Shown, now

T = TypeVar("T")
Code = Annotated[str, Field(max_length=10_000)]
Next = Annotated[
    str,
    Query(
        max_length=500, pattern=r"^(#[!-~]*)?$", description="The console's fragment to return to."
    ),
]
_STATE_COOKIE = "abhed_sign_in"
_PATIENCE = timedelta(minutes=10)
_REDIRECTS: Json = {"status_code": 303, "response_class": RedirectResponse}


@dataclass(frozen=True)
class Methods(Shown):
    oidc: bool
    saml: bool
    key: str
    """The server's public key, which signs policies and exports."""


@dataclass(frozen=True)
class DeviceCode(Shown):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: int
    interval: int


@dataclass(frozen=True)
class DeviceState(Shown):
    state: Literal["authorization_pending", "slow_down", "done"]
    issued: IssuedToken | None


class TokenSignIn(Body):
    token: Code


class DevicePoll(Body):
    device_code: Code


def _set_up(provider: T | None) -> T:
    if provider is None:
        raise Refusal(404, "That way of signing in is not set up on this server.")
    return provider


def _tickets(team: Team) -> People:
    return team.tenant(ORGANISATION).people


def _set_cookie(team: Team, response: Response, name: str, value: str, life: timedelta) -> None:
    place = urlsplit(team.url)
    response.set_cookie(
        *(name, value, int(life.total_seconds())),
        path=place.path + "/",
        secure=place.scheme == "https",
        httponly=True,
        samesite="lax",
    )


async def _record(team: Team, request: Request, user: User, method: str) -> None:
    said, address = f"{user.name} signed in by {method}.", address_of(request)
    await team.tenant(user.tenant).audit.record(
        f"user:{user.id}", "sign_in", said, method=method, address=address, roles=user.roles
    )


async def _leave_for(team: Team, url: str, state: str, ticket: Json) -> Response:
    """The cookie ties the sign-in to this browser, so nobody can finish theirs in another's."""
    await _tickets(team).put_ticket(f"sign-in {state}", ticket, _PATIENCE)
    response = RedirectResponse(url, 303)
    _set_cookie(team, response, _STATE_COOKIE, state, _PATIENCE)
    return response


async def _returned(team: Team, request: Request, state: str, kind: str, key: str) -> Json:
    own = hmac.compare_digest(request.cookies.get(_STATE_COOKIE, "").encode(), state.encode())
    ticket = await _tickets(team).take_ticket(f"{kind} {state}") if own else None
    if ticket is None or key not in ticket:
        raise Refusal(401, "That sign-in is used, expired or another browser's. Sign in again.")
    return ticket


async def _welcome(
    team: Team, request: Request, person: Person, method: str, next: str
) -> Response:
    user, life = await vouched(team, *person), timedelta(hours=team.settings.sign_in_hours)
    await _record(team, request, user, method)
    secret, _ = await issue(team.tenant(user.tenant), user, method, now() + life, kind="browser")
    response = RedirectResponse(f"{team.url}/{next}", 303)
    _set_cookie(team, response, COOKIE, secret, life)
    return response


@operation("GET", "/v1/auth", PUBLIC)
async def get_methods(team: Server) -> Methods:
    return Methods(team.oidc is not None, team.saml is not None, team.keys.public)


@operation("POST", "/v1/auth/session", PUBLIC)
async def sign_in(team: Server, body: TokenSignIn, request: Request, response: Response) -> Me:
    """Trade an API token for a cookie, which ends when the token does."""
    call = await by_token(team, body.token.strip(), "api")
    assert call.token is not None
    expires = min(now() + timedelta(hours=team.settings.sign_in_hours), call.expires)
    await _record(team, request, call.user, "token")
    secret, _ = await issue(
        call.tenancy,
        call.user,
        "token",
        expires,
        roles=call.roles,
        kind="browser",
        parent=call.token.id,
    )
    _set_cookie(team, response, COOKIE, secret, expires - now())
    return await get_me(await by_token(team, secret, "browser"))


@operation("DELETE", "/v1/auth/session", ANYONE, status_code=204)
async def sign_out(call: Call, response: Response) -> None:
    """Revokes the cookie or the token that it is called with."""
    if call.token:
        await call.tenancy.people.revoke(call.token.id)
        await call.record("sign_out", f"{call.user.name} signed out.")
    _set_cookie(call.team, response, COOKIE, "", timedelta())


@operation("GET", "/v1/auth/oidc/login", PUBLIC, **_REDIRECTS)
async def oidc_login(team: Server, next: Next = "") -> Response:
    state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
    redirect = f"{team.url}/v1/auth/oidc/callback"
    url = await _set_up(team.oidc).authorization_url(redirect, state, nonce, verifier)
    return await _leave_for(team, url, state, {"nonce": nonce, "verifier": verifier, "next": next})


@operation("GET", "/v1/auth/oidc/callback", PUBLIC, **_REDIRECTS)
async def oidc_callback(
    team: Server, request: Request, state: Code, code: Code = "", error: Code = ""
) -> Response:
    provider, ticket = _set_up(team.oidc), await _returned(team, request, state, "sign-in", "nonce")
    if error:
        raise Refusal(401, f"The provider refused the sign-in: {error[:100]}.")
    redirect = f"{team.url}/v1/auth/oidc/callback"
    person = await provider.redeem(code, redirect, ticket["nonce"], ticket["verifier"])
    return await _welcome(team, request, person, "OIDC", ticket["next"])


@operation("POST", "/v1/auth/device", PUBLIC)
async def start_device(team: Server) -> DeviceCode:
    """The provider's device flow, for a terminal."""
    answer, own = await _set_up(team.oidc).start_device(), secrets.token_urlsafe(32)
    seconds = int(answer["expires_in"])
    await _tickets(team).put_ticket(
        f"device {own}", {"code": answer["device_code"]}, timedelta(seconds=seconds)
    )
    address = answer.get("verification_uri_complete") or answer["verification_uri"]
    return DeviceCode(own, answer["user_code"], address, seconds, int(answer.get("interval", 5)))


@operation("POST", "/v1/auth/device/token", PUBLIC)
async def poll_device(team: Server, body: DevicePoll, request: Request) -> DeviceState:
    provider, name = _set_up(team.oidc), f"device {body.device_code}"
    if (ticket := await _tickets(team).ticket(name)) is None:
        raise Refusal(401, "That code is used or expired. Sign in again.")
    if isinstance(person := await provider.poll_device(ticket["code"]), str):
        return DeviceState("slow_down" if person == "slow_down" else "authorization_pending", None)
    await _tickets(team).take_ticket(name)
    user, life = await vouched(team, *person), timedelta(days=min(team.settings.token_days, 7))
    await _record(team, request, user, "the device flow")
    issued = await issue(team.tenant(user.tenant), user, "terminal", now() + life)
    return DeviceState("done", IssuedToken(*issued))


@operation("GET", "/v1/auth/saml/metadata", PUBLIC, **gives("application/samlmetadata+xml"))
async def saml_metadata(team: Server) -> Response:
    return Response(_set_up(team.saml).metadata(), media_type="application/samlmetadata+xml")


@operation("GET", "/v1/auth/saml/login", PUBLIC, **_REDIRECTS)
async def saml_login(team: Server, next: Next = "") -> Response:
    state = secrets.token_urlsafe(32)
    id, url = await asyncio.to_thread(_set_up(team.saml).request, state)
    return await _leave_for(team, url, state, {"request": id, "next": next})


@operation("POST", "/v1/auth/saml/acs", PUBLIC, **_REDIRECTS)
async def saml_consume(team: Server, request: Request) -> Response:
    """The provider's form. It comes cross-site, without cookies, so a redirect finishes it."""
    provider, form = _set_up(team.saml), parse_qs((await request.body()).decode("latin-1"))
    state, posted = (form.get(name, [""])[0] for name in ("RelayState", "SAMLResponse"))
    ticket = await _tickets(team).take_ticket(f"sign-in {state}")
    if ticket is None or "request" not in ticket:
        raise Refusal(401, "That sign-in is used or expired, or did not begin here. Sign in again.")
    person = await asyncio.to_thread(provider.person, posted, ticket["request"])
    # Whoever began the sign-in knows `state`. Only the browser that posted this learns `proof`.
    proof = secrets.token_urlsafe(32)
    await _tickets(team).put_ticket(
        f"{proof} {state}", {"person": person, "next": ticket["next"]}, _PATIENCE
    )
    query = urlencode({"state": state, "proof": proof})
    return RedirectResponse(f"{team.url}/v1/auth/saml/finish?{query}", 303)


@operation("GET", "/v1/auth/saml/finish", PUBLIC, **_REDIRECTS)
async def saml_finish(team: Server, request: Request, state: Code, proof: Code) -> Response:
    ticket = await _returned(team, request, state, proof, "person")
    return await _welcome(team, request, Person(*ticket["person"]), "SAML", ticket["next"])
