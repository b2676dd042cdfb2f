"""What differs between models and servers, as data."""

from typing import Literal

from msgspec import Struct


class Profile(Struct, frozen=True):
    window: int | None = None
    window_source: str = "unknown"
    working_limit: int | None = None
    """Recall fades past this many tokens, so sessions compact here."""
    tool_calls: Literal["native", "text", "guided"] = "native"
    dialect: str | None = None
    strategy: str | None = None
    """What the probe found that this model can drive."""
    effort: str | None = None
    images: bool = False
