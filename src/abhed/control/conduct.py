"""Behaviour rules that are checked call by call. The check before finishing is a strategy."""

import os

from abhed.control.state import State
from abhed.core.events import Action
from abhed.core.globs import path_regex

_FILE_WRITES = ("write", "edit")


def breach(state: State, action: Action) -> tuple[str, str] | None:
    """The rule that this action would break, and what the model should do instead."""
    rules, task = state.setup.conduct, state.task
    writes = action.tool in _FILE_WRITES
    if task.planning and (writes or action.tool == "bash") and action.by == "model":
        return "plan_first", "You are still planning: only read, then reply with your plan."
    if not writes:
        return None
    path = os.path.normpath(os.path.join(state.folder, str(action.arguments.get("path", ""))))
    for pattern in rules.leave_alone:
        if path_regex(pattern, state.setup.folder).fullmatch(path):
            return "leave_alone", f"Files that match {pattern} must be left as they are."
    limit = rules.max_files_changed
    if limit is not None and len(task.changed | {path}) > limit:
        return "max_files_changed", f"A task may change at most {limit} files. Keep to those."
    if action.by == "harness":
        return None
    if rules.plan_first and not task.planned:
        return "plan_first", "Write down your plan with the plan tool before you change a file."
    if rules.read_before_edit and action.tool == "edit" and path not in state.seen:
        return "read_before_edit", "Read this file with the read tool before you edit it."
    return None
