"""What every HTTP request passes first: checks on host, origin and size, and the prefix."""

import re
from urllib.parse import urlsplit

from fastapi import Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from abhed.access.server.refusal import Refusal
from abhed.access.server.team import Team
from abhed.core.settings.server import is_loopback
from abhed.core.text import whole

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; manifest-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_PACKED = r"/(?!v1/).*|/v1/openapi.json|/v1/sessions/[^/]+/(events|patch|turns.*)"
"""What is large. Nothing that holds a credential is compressed, since its size would tell."""
_STRICT_TRANSPORT = (b"strict-transport-security", b"max-age=31536000")


def response_for(refusal: Refusal) -> Response:
    """In the shape that OpenAI's clients read too."""
    headers = {"retry-after": str(refusal.retry_after)} if refusal.retry_after else {}
    headers |= {"www-authenticate": "Bearer"} if refusal.status == 401 else {}
    return JSONResponse({"error": {"message": whole(str(refusal))}}, refusal.status, headers)


class Guard:
    def __init__(self, app: ASGIApp, team: Team) -> None:
        self._app, self._settings, self._public = app, team.settings, urlsplit(team.url)
        self._packing = GZipMiddleware(app, minimum_size=1024, compresslevel=3)
        self._headers = _HEADERS + [_STRICT_TRANSPORT] * (self._public.scheme == "https")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A proxy may pass the prefix on, or take it off.
        path, prefix = scope["path"], self._public.path
        if prefix and path.startswith(f"{prefix}/"):
            scope["path"] = path = path.removeprefix(prefix)
        headers, left = Headers(scope=scope), self._limit(path)

        async def counted() -> Message:
            nonlocal left
            message = await receive()
            if (left := left - len(message.get("body", b""))) < 0:
                raise self._too_large(path)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                cache = b"no-store" if path.startswith("/v1/") else b"no-cache"
                message["headers"] = [
                    *message["headers"],
                    *self._headers,
                    (b"cache-control", cache),
                ]
            await send(message)

        app = self._packing if re.fullmatch(_PACKED, path) else self._app
        if refusal := self._refusal(path, headers):
            app = response_for(refusal)
        elif prefix and path == prefix:
            app = RedirectResponse(f"{prefix}/", 308)
        await app(scope, counted, marked)

    def _refusal(self, path: str, headers: Headers) -> Refusal | None:
        """A page whose name has been pointed at this machine still sends its own name."""
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if not (name == self._public.hostname or is_loopback(name) or path == "/healthz"):
            return Refusal(
                421, f"This server is {self._public.geturl()}. Use that, or set public_url."
            )
        own = [f"{self._public.scheme}://{self._public.netloc}"]
        own += [f"{self._public.scheme}://{host}"] * is_loopback(self._public.hostname)
        if origin not in (None, *own) and path != "/v1/auth/saml/acs":
            return Refusal(403, "Pages of other sites may not call this server.")
        size = headers.get("content-length", "")
        return self._too_large(path) if size.isdecimal() and int(size) > self._limit(path) else None

    def _limit(self, path: str) -> int:
        if path.startswith("/v1/auth/"):
            return 1 << 20
        return (self._settings.upload_mb if path == "/v1/uploads" else self._settings.body_mb) << 20

    def _too_large(self, path: str) -> Refusal:
        return Refusal(413, f"The request is over the limit of {self._limit(path) >> 20} MiB.")
