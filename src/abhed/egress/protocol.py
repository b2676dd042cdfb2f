"""What a worker and the broker say to each other: JSON, posted over mutual TLS."""

from urllib.parse import unquote, unquote_plus

from msgspec import Struct

from abhed.core.errors import ToolError
from abhed.core.secrets import MASK, Secrets

FETCH, SEARCH = "/v1/fetch", "/v1/search"
MOST_REDIRECTS = 10
CARRIES_SECRET = "The request holds a secret, so it was not sent."


class Refusal(ToolError):
    """The broker will not, or could not, do it."""

    def __init__(self, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.status = status


class Asked(Struct, frozen=True, kw_only=True):
    tenant: str
    reference: str = ""
    """The worker's name for the call, by which the two logs are matched."""


class Fetch(Asked, frozen=True):
    url: str
    method: str = "GET"
    body: str = ""
    content_type: str = "application/json"


class Search(Asked, frozen=True):
    query: str


class Page(Struct, frozen=True):
    url: str
    status: int
    text: str = ""
    moved: str | None = None
    """It leads to another host, which the worker's own policy must judge first."""


class Hit(Struct, frozen=True):
    url: str
    title: str | None = None
    content: str | None = None


class Hits(Struct, frozen=True):
    results: list[Hit]


class Refused(Struct, frozen=True):
    reason: str


def carries_secret(secrets: Secrets, *texts: str) -> bool:
    forms = (f for text in texts for f in (text, unquote(text), unquote_plus(unquote(text))))
    return any(MASK in secrets.mask(form) for form in forms)
