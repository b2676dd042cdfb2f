"""Lists what a destructive command would take, for the person who must approve it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from abhed.core.errors import ToolError
from abhed.policy import git, programs
from abhed.policy.needs import Need
from abhed.policy.script import Command, exact, options_of
from abhed.policy.workspace import Workspace

SECONDS, LINES, COMMANDS = 5, 30, 4

_GIT = ("git", "--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=false")


async def losses(needs: Iterable[Need], workspace: Workspace) -> str:
    parts = []
    for need in [need for need in needs if need.destructive][:COMMANDS]:
        if not (need.command and exact(need.folder)):
            continue
        for title, argv in _listings(need.command):
            with suppress(TimeoutError, ToolError, OSError):
                async with asyncio.timeout(SECONDS):
                    done = await workspace.run(argv, folder=need.folder)
                lines = done.stdout.decode(errors="replace").splitlines()
                more = [f"… and {len(lines) - LINES:,} more"] if len(lines) > LINES else []
                if lines:
                    parts.append("\n  ".join([f"{title}:", *lines[:LINES], *more]))
    return "\n".join(dict.fromkeys(parts))


def _listings(command: Command) -> list[tuple[str, list[str]]]:
    """Read-only commands whose output is the loss. The model's words go in only as operands."""
    if (call := git.git_of(command)) is None:
        options, operands = options_of(command.words[1:])
        if command.program in ("pkill", "killall") and operands and exact(operands[-1]):
            return [("Processes", ["pgrep", "-a", *(options & {"-f"}), "--", operands[-1]])]
        trees = [tree if exact(tree) else "." for tree in programs.trees_removed(command)]
        return [("It holds", ["ls", "-Ap", "--", *trees])] if trees else []
    options, operands = options_of(call.arguments)
    operands = list(filter(exact, operands))
    status = [*_GIT, "status", "--short", "--untracked-files=no", "--"]
    commits = [*_GIT, "log", "--oneline", "--no-show-signature", "-200"]
    match call.loss:
        case git.WORK if call.verb == "reset" and operands:
            left = [*commits, "--end-of-options", f"{operands[0]}..HEAD"]
            return [("Uncommitted changes", status), ("Commits that leave the branch", left)]
        case git.WORK:
            paths = operands if call.verb in ("restore", "rm") or "--" in call.arguments else []
            return [("Uncommitted changes", [*status, *paths])]
        case git.UNTRACKED:
            scope = sorted(options & {"-d", "-x", "-X"})
            return [("Untracked files", [*_GIT, "clean", "--dry-run", *scope, "--", *operands])]
        case git.STASHES:
            return [("Stashes", [*_GIT, "stash", "list"])]
        case git.HISTORY if call.verb in ("branch", "tag") and operands:
            unmerged = [*commits, "--end-of-options", *(f"HEAD..{name}" for name in operands)]
            return [("Commits that are not on this branch", unmerged)]
    return []
