"""The base of every table of settings."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(gt=0)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass
