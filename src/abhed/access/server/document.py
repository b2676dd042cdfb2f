"""Adds to the OpenAPI document what FastAPI cannot see: the log's own types, and how to sign in."""

from typing import Any, get_args

import msgspec

from abhed.access.server.authentication import COOKIE
from abhed.core.entry import Delta, Envelope
from abhed.core.events import Event, Json
from abhed.core.settings.central import Report

_REFERENCE = "#/components/schemas/{name}"


def completed(document: Json) -> Json:
    kinds: tuple[Any, ...] = (Envelope, Event, Delta, Report)
    (envelope, event, *_), own = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas = document["components"]["schemas"]
    assert not own.keys() & schemas.keys(), "two types of the API share a name"
    for kind in (Envelope, *get_args(Event)):
        # An entry is one flat object, so neither half may forbid the other's fields.
        own[kind.__name__].pop("additionalProperties")
    for kind in get_args(Event):
        # Events are written with all their fields.
        own[kind.__name__]["required"] = list(own[kind.__name__]["properties"])
    schemas |= own | {"Event": event}
    schemas["Entry"] = {"allOf": [envelope, {"$ref": _REFERENCE.format(name="Event")}]}
    document["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer"},
        "cookie": {"type": "apiKey", "in": "cookie", "name": COOKIE},
    }
    return document | {"servers": [{"url": ".."}]}
