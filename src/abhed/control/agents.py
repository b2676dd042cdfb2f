"""The kinds of subagent: ours, and those that users define in Markdown files."""

from pathlib import PurePath

from msgspec import Struct

from abhed.control.parts import Parts
from abhed.core.errors import SettingsError
from abhed.core.front_matter import front_matter
from abhed.core.text import one_line
from abhed.tools.definitions import definition_files

_READING = ("read", "grep", "glob", "search", "recall")


class Kind(Struct, frozen=True):
    description: str
    role: str
    tools: tuple[str, ...] | None = None
    copy: bool = False
    """It works in its own copy of the workspace, and its changes are merged afterwards."""


BUILT_IN = {
    "explore": Kind(
        "explains code",
        "Find out how the code in question works, and report it with path:line references.",
        _READING,
    ),
    "search": Kind(
        "finds places",
        "Find every place that is asked for, and list each as path:line with a few words.",
        _READING,
    ),
    "test": Kind(
        "runs checks",
        "Run the checks in question. Report each failure with its cause and place. Fix nothing.",
        (*_READING, "bash", "job"),
    ),
    "review": Kind(
        "reviews changes",
        "Review the code or change in question. Report real faults, worst first, each with "
        "path:line and why. Fix nothing.",
        (*_READING, "bash"),
    ),
    "general": Kind("does anything", "Do the job, check it, and report what you changed."),
    "patch": Kind(
        "like general, in its own copy, so that several can write at once",
        "Do the job, check it, and report what you changed. You work in a copy of the workspace, "
        "and your changes are merged when you finish.",
        copy=True,
    ),
}


async def own_kinds(parts: Parts) -> dict[str, Kind]:
    """From `agents/*.md` in the user's folder, then in the project's `.abhed`."""
    kinds = {}
    for path, content in await definition_files(parts.config.home, parts.sandbox, "agents"):
        fields, role = front_matter(path, content)
        tools = fields.get("tools")
        if isinstance(tools, str):
            tools = tools.replace(",", " ").split()
        if not isinstance(tools, list | None):
            raise SettingsError(f"{path}: tools must be a list, such as [read, grep].")
        kinds[str(fields.get("name") or PurePath(path).stem)] = Kind(
            one_line(str(fields.get("description") or role), 200),
            role,
            None if tools is None else tuple(str(tool).lower() for tool in tools),
            fields.get("isolation") in ("copy", "worktree"),
        )
    return kinds


def index_of(kinds: dict[str, Kind]) -> str:
    lines = (f"- {name}: {kind.description}" for name, kind in kinds.items())
    return "\n".join(["# More agents for task", *lines])
