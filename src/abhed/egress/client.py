"""A worker's side of the broker."""

import os
import ssl
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec

from abhed.core.errors import ToolError
from abhed.core.routes import proxy_for
from abhed.core.secrets import Secrets
from abhed.core.settings.broker import BrokerSettings
from abhed.egress.protocol import CARRIES_SECRET, Asked, Refusal, Refused, carries_secret

T = TypeVar("T")


def _tls(settings: BrokerSettings) -> ssl.SSLContext:
    files = (settings.ca_file, settings.client_cert_file, settings.client_key_file)
    authority, certificate, key = (path and os.path.expanduser(path) for path in files)
    try:
        context = ssl.create_default_context(cafile=authority)
        context.load_cert_chain(certificate or "", key)
    except OSError as error:
        raise ToolError(f"The certificate files under [broker] cannot be used: {error}.") from None
    return context


async def ask(
    settings: BrokerSettings, secrets: Secrets, path: str, asked: Asked, shape: type[T]
) -> T:
    """The worker's secrets are checked here, so that the broker need never learn them."""
    if carries_secret(secrets, *msgspec.structs.astuple(asked)):
        raise Refusal(CARRIES_SECRET)
    url = (settings.url or "").rstrip("/")
    proxy = proxy_for(url)
    route = f"through the proxy {urlsplit(proxy).hostname}" if proxy else "directly"
    try:
        async with httpx2.AsyncClient(
            verify=_tls(settings), proxy=proxy, trust_env=False, timeout=settings.timeout
        ) as client:
            response = await client.post(url + path, content=msgspec.json.encode(asked))
        if response.status_code != 200:
            reason = msgspec.json.decode(response.content, type=Refused).reason
            raise Refusal(reason, response.status_code)
        return msgspec.json.decode(response.content, type=shape)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ToolError(
            f"The broker at {url}, reached {route}, did not answer: {error!r}. "
            "The user should check that it runs, and that it accepts this worker's certificate."
        ) from None
