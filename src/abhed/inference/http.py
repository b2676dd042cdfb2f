"""HTTP for model servers. The only module that knows the client library."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import DetailedPyreqwestError
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.response import Response as LibraryResponse

from abhed.core.errors import SettingsError
from abhed.core.version import VERSION


class HttpError(Exception):
    """The server could not be reached, or the connection broke. The message names the route."""


class Response:
    def __init__(self, response: LibraryResponse) -> None:
        self._response, self._reader = response, response.body_reader
        self.status = response.status

    def header(self, name: str) -> str:
        return self._response.get_header(name) or ""

    async def chunk(self) -> bytes | None:
        chunk = await self._reader.read_chunk()
        return None if chunk is None else bytes(chunk)

    async def whole(self) -> bytes:
        return bytes(await self._reader.bytes())


class Http:
    def __init__(
        self, base_url: str, headers: Mapping[str, str], ca_file: str | None, connect_timeout: float
    ) -> None:
        self.base_url = base_url.rstrip("/")
        parts = urlsplit(base_url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise SettingsError(f"{base_url!r} is not an address such as http://HOST:8000/v1.")
        proxy = _proxy_for(parts.scheme, parts.hostname)
        self._route = f"through the proxy {urlsplit(proxy).hostname}" if proxy else "directly"
        try:
            builder = (
                ClientBuilder()
                .no_proxy()
                .follow_redirects(False)
                .user_agent(f"abhed/{VERSION}")
                .connect_timeout(timedelta(seconds=connect_timeout))
                .default_headers({"content-type": "application/json", **headers})
            )
            if proxy:
                builder = builder.proxy(ProxyBuilder.all(proxy))
            if ca_file:
                builder = builder.add_root_certificate_pem(Path(ca_file).expanduser().read_bytes())
            self._client = builder.build()
        except (OSError, ValueError) as error:
            raise SettingsError(f"Cannot set up a connection to {base_url}: {error}") from None

    @asynccontextmanager
    async def request(self, method: str, path: str, body: bytes = b"") -> AsyncIterator[Response]:
        """Leaving the block early closes the connection, which frees the server's slot."""
        request = self._client.request(method, self.base_url + path).streamed_read_buffer_limit(0)
        with self._explained():
            async with (request.body_bytes(body) if body else request).build_streamed() as response:
                yield Response(response)

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DetailedPyreqwestError as error:
            causes = error.details["causes"]
            cause = causes[-1]["message"] if causes else error.message
            raise HttpError(f"{self.base_url}, reached {self._route}: {cause}") from None


def _proxy_for(scheme: str, host: str) -> str | None:
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    proxy = next(filter(None, map(os.environ.get, names)), None)
    if proxy is None or _is_loopback(host):
        return None
    from urllib.request import proxy_bypass

    return None if proxy_bypass(host) else proxy


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
