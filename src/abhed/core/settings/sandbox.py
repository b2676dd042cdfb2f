"""Settings for the sandbox."""

from typing import Literal

from abhed.core.settings.section import Section

Tier = Literal["process", "landlock", "microvm", "none"]


class SandboxSettings(Section, frozen=True):
    tier: Tier | None = None
    copy: bool = False
    mounts: tuple[str, ...] = ()
    """More folders, read-only unless written `PATH:rw`."""
    env: dict[str, str] = {}
