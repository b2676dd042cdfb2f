"""Settings for the sandbox."""

from typing import Literal

from abhed.core.settings.section import Count, Section

Tier = Literal["process", "landlock", "microvm", "none"]


class SandboxSettings(Section, frozen=True):
    tier: Tier | None = None
    """By default `process`, or `landlock` where that fails. A named tier is never swapped."""
    copy: bool = False
    """Work on a copy of the workspace, and apply the changes at the end of each run."""
    mounts: tuple[str, ...] = ()
    """More folders, read-only unless written `PATH:rw`."""
    env: dict[str, str] = {}
    """Variables to set for commands."""
    pass_env: tuple[str, ...] = ()
    """Names of your own variables that commands inherit."""
    memory_mb: Count | None = None
    """Memory for all commands together. By default three quarters of the machine's."""
    processes: Count = 1024
    """How many processes may run at once. Each may have threads: eight times as many in all."""
