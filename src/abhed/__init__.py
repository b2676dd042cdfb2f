"""A sandboxed, auditable coding agent for open models.

The names here are the SDK. They load on first use, because every command imports this package.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from abhed.control.session import Session
    from abhed.core.entry import Delta, Entry
    from abhed.core.errors import AbhedError, ToolError
    from abhed.core.events import Action, Decision, Image, Observation, Reply, Stopped
    from abhed.sdk import Approval, RunError, ask, events, resume, start, tool, watch

__all__ = [
    "AbhedError",
    "Action",
    "Approval",
    "Decision",
    "Delta",
    "Entry",
    "Image",
    "Observation",
    "Reply",
    "RunError",
    "Session",
    "Stopped",
    "ToolError",
    "ask",
    "events",
    "resume",
    "start",
    "tool",
    "watch",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'abhed' has no attribute {name!r}")
        from importlib import import_module

        home = import_module("abhed.sdk")
        return getattr(home if hasattr(home, name) else import_module("abhed.core.events"), name)

    def __dir__() -> list[str]:
        return __all__
