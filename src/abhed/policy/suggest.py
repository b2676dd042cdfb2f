"""The rules to offer with a question. Each matches what was asked about, and little else."""

import os
import re
from collections.abc import Iterable
from shlex import quote

from abhed.core.paths import inside
from abhed.policy.git import git_of
from abhed.policy.needs import Need
from abhed.policy.programs import DESTROYING, only_reads
from abhed.policy.rules import Entry
from abhed.policy.script import GLOB, UNKNOWN, Command

_WIDE_GIT = ("add", "commit", "merge", "cherry-pick", "revert", "mv")
_NEVER_WIDE = r"(?:python|pypy|node|deno|bun|perl|ruby|php|lua|[gm]?awk|sed|\w*sh)[\d.]*"
_RUNNING = ("run", "exec", "-m", "x", "dlx")
_EXACT = {*DESTROYING, "sudo", "doas", "mv", "cp", "chmod", "chown", "env", "export", "source", "."}


def suggestions(needs: Iterable[Need], workspace: str) -> tuple[str, ...]:
    """Rules that allow all of these needs. Empty if one of them has no fitting rule."""
    rules = []
    for need in needs:
        pattern = _command_pattern(need, need.command) if need.command else _name(need, workspace)
        try:
            entry = Entry(f"{need.kind}({pattern})", "", workspace)
        except ValueError:
            return ()
        if UNKNOWN in pattern or not entry.allows(need):
            return ()
        rules.append(f"{entry.kind}({entry.pattern})")
    return tuple(dict.fromkeys(rules))


def _name(need: Need, workspace: str) -> str:
    if need.kind not in ("Read", "Edit"):
        return "" if "*" in need.name else need.name
    path = need.name
    if inside(path, workspace):
        path = os.path.relpath(path, workspace)
        path = path if "/" in path and not path.startswith("~") else f"./{path}"
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def _command_pattern(need: Need, command: Command) -> str:
    kept = _kept(command) if not need.destructive else None
    words = [quote(word.replace(GLOB, "")) for word in (*command.variables, *command.words[:kept])]
    return " ".join(words if kept is None else [*words, "*"])


def _kept(command: Command) -> int | None:
    """How many words to keep before a star. None for the whole command, with no star."""
    words, program = command.words, command.program
    if git := git_of(command):
        listing = git.reads and git.verb in ("status", "diff", "log", "show", "blame", "grep")
        wide = git.plain and (listing or git.verb in _WIDE_GIT)
        return len(words) - len(git.arguments) if wide else None
    if not words or program in _EXACT:
        return None
    if re.fullmatch(_NEVER_WIDE, program):
        if words[1:2] == ("-m",) and len(words) > 2:
            return 3
        return 2 if words[1:] and re.fullmatch(r"\w[\w./-]*\.\w+", words[1]) else None
    if only_reads(command):
        return 1
    kept = 1
    while kept < len(words) and re.fullmatch(r"[a-z][\w:-]*", words[kept]):
        kept += 1
        if words[kept - 1] not in _RUNNING:
            last = words[kept - 1]
            risky = last in _EXACT or re.search("delete|destroy|drop|prune|remove", last)
            return None if risky or re.fullmatch(_NEVER_WIDE, last) else kept
    # `npm --silent test` must not become `npm *`.
    hides_verb = any(re.fullmatch(r"[a-z][\w:-]*", word) for word in words[kept:])
    return None if kept > 1 or hides_verb or len(words) == 1 else 1
