"""Which session to open next."""

from typing import NamedTuple

from abhed.core.settings.schema import Config


class Opening(NamedTuple):
    config: Config
    resume: str | None = None
    remark: str = ""
    """Shown in place of the session's history."""
