"""Looks at an address that a person has typed: is it a model server, of what kind, with what?"""

import asyncio
from typing import Any, Literal

import msgspec
from msgspec import Struct

from abhed.core.messages import Failure
from abhed.core.secrets import Secrets
from abhed.core.settings.models import ServerKind
from abhed.core.settings.schema import Config
from abhed.inference.exchange import refusal
from abhed.inference.http import Http, HttpError, UntrustedCertificate
from abhed.inference.keys import checked_key, headers_for
from abhed.inference.servers.cards import entries, recognised
from abhed.inference.servers.kinds import SERVERS, Server, base_address

PATIENCE = 10
Problem = Literal["needs_key", "needs_ca", "unreachable", "not_a_server", "forbidden"]


class Listing(Struct, frozen=True):
    base_url: str
    """As it should be saved."""
    kind: ServerKind = "openai"
    models: tuple[str, ...] = ()
    problem: Problem | None = None
    message: str = ""
    """About the problem, for a person."""


async def list_models(
    config: Config, address: str, *, key: str = "", ca_file: str | None = None
) -> Listing:
    """Raises SettingsError for an address, key or CA file that cannot be one."""
    server, secrets = SERVERS["openai"], Secrets()
    address = address.strip()
    url = base_address(server, address if "://" in address else f"http://{address}")
    if not config.permits_endpoint(url):
        return Listing(url, problem="forbidden", message="The managed settings do not allow it.")
    headers = headers_for(server, checked_key("this server", key.strip(), secrets))
    http = Http(url, headers, ca_file, PATIENCE)
    try:
        listing = await listing_of(http, server)
    finally:
        await http.close()
    return msgspec.structs.replace(listing, message=secrets.mask(listing.message))


async def listing_of(http: Http, server: Server) -> Listing:
    url = http.base_url
    try:
        async with asyncio.timeout(PATIENCE):
            status, page = await _page(http, "/v1/models" if server.api == "ollama" else "/models")
            if isinstance(page, Failure):
                problem: Problem = "unreachable" if page.kind == "transient" else "not_a_server"
                problem = "needs_key" if status in (401, 403) else problem
                return Listing(url, server.kind, problem=problem, message=page.message)
            if not (isinstance(page, list) or (isinstance(page, dict) and "data" in page)):
                message = f"{url}/models is not a list of models."
                return Listing(url, server.kind, problem="not_a_server", message=message)
            listed = entries(page)
            if server.kind == "openai":
                server = recognised(listed) or await _ollama_or(server, http)
    except UntrustedCertificate as error:
        return Listing(url, server.kind, problem="needs_ca", message=str(error))
    except (HttpError, TimeoutError) as error:
        message = str(error) or f"{url}, reached {http.route}: no answer in {PATIENCE} s."
        return Listing(url, server.kind, problem="unreachable", message=message)
    names = tuple(str(each["id"]) for each in listed)
    return Listing(base_address(server, url), server.kind, names)


async def _ollama_or(server: Server, http: Http) -> Server:
    if not http.base_url.endswith("/v1"):
        return server
    _, page = await _page(http, "/../api/version")
    return SERVERS["ollama"] if isinstance(page, dict) and "version" in page else server


async def _page(http: Http, path: str) -> tuple[int, Any]:
    async with http.request("GET", path) as response:
        if response.status != 200:
            return response.status, await refusal(response)
        try:
            return 200, msgspec.json.decode(await response.whole(16 << 20))
        except (ValueError, RecursionError):
            return 200, None
