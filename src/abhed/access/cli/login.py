"""`abhed login` and `abhed logout`, and how other commands find a team server."""

import asyncio
import getpass
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from abhed.central.client import Refused, TeamClient, keep_token, token_for, token_path
from abhed.core.errors import AbhedError
from abhed.core.home import find_home
from abhed.core.settings.central import Central, central_of
from abhed.core.settings.layer import checked, parsed, read_file
from abhed.core.settings.managed import MANAGED, ManagedSettings
from abhed.core.settings.server import PORT
from abhed.core.text import printable


def _central() -> Central | None:
    return central_of(checked(parsed("managed", MANAGED, read_file(MANAGED)), ManagedSettings))


def server_url(given: str | None) -> str:
    central = _central()
    named = given or os.environ.get("ABHED_SERVER") or (central.url if central else None)
    return (named or f"http://127.0.0.1:{PORT}").rstrip("/")


def client_for(url: str, token: str | None) -> TeamClient:
    central = _central()
    own = central.ca_file if central and central.url.rstrip("/") == url else None
    return TeamClient(url, token, os.environ.get("ABHED_CA_FILE") or own)


def signed_in(given: str | None) -> TeamClient:
    url = server_url(given)
    return client_for(url, token_for(find_home(), url))


def define_logout(parser: ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", help="default: ABHED_SERVER, [central], or this machine")


def define_login(parser: ArgumentParser) -> None:
    define_logout(parser)
    parser.add_argument(
        "--token", action="store_true", help="read an API token from standard input"
    )


def login(arguments: Namespace) -> int:
    asyncio.run(_login(server_url(arguments.url), by_token=arguments.token))
    return 0


async def _login(url: str, *, by_token: bool) -> None:
    async with client_for(url, None) as client:
        by_device = not by_token and (await client.ask("GET", "/v1/auth"))["oidc"]
        token = await _by_device(client) if by_device else _typed(url)
    async with client_for(url, token) as client:
        me = await client.ask("GET", "/v1/me")
        keep_token(find_home(), url, token)
        if (
            (central := _central())
            and central.url.rstrip("/") == url
            and "developer" in me["roles"]
        ):
            from abhed.central.joining import KeptPolicy

            await KeptPolicy(find_home(), central, client).renew()
    user, roles = me["user"], ", ".join(me["roles"])
    print(printable(f"Signed in to {url} as {user['name']}, in {user['tenant']}: {roles}."))


def _typed(url: str) -> str:
    token = (
        getpass.getpass(f"API token for {url}: ") if sys.stdin.isatty() else sys.stdin.readline()
    )
    if not (token := token.strip().removeprefix("\ufeff")):
        raise AbhedError("No token was given. Make one in the console, or ask an admin for one.")
    return token


async def _by_device(client: TeamClient) -> str:
    begun = await client.ask("POST", "/v1/auth/device")
    said = f"Open {begun['verification_uri']} and confirm the code {begun['user_code']}"
    print(printable(said), file=sys.stderr, flush=True)
    pause = begun["interval"]
    while True:
        await asyncio.sleep(pause)
        answer = await client.ask(
            "POST", "/v1/auth/device/token", {"device_code": begun["device_code"]}
        )
        if answer["issued"]:
            return str(answer["issued"]["secret"])
        pause += 5 * (answer["state"] == "slow_down")


def logout(arguments: Namespace) -> int:
    url = server_url(arguments.url)
    if not (path := token_path(find_home(), url)).exists():
        raise AbhedError(f"You are not signed in to {url}.")

    async def revoke(token: str) -> None:
        async with client_for(url, token) as client:
            with suppress(Refused):
                await client.ask("DELETE", "/v1/auth/session")

    asyncio.run(revoke(path.read_text("ascii")))
    path.unlink()
    print(f"Signed out of {url}. The token is revoked.")
    return 0
