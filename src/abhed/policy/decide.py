"""The order of judgement, as one pure function: hook, deny, ask, mode, allow, callback."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct

from abhed.core.events import Decision, Json, Mode, PolicyStep, Verdict
from abhed.core.paths import inside
from abhed.core.text import one_line
from abhed.policy.git import git_of
from abhed.policy.needs import Need, Needs
from abhed.policy.programs import FILELESS
from abhed.policy.rules import Entry, Rules
from abhed.policy.script import UNKNOWN, exact, shown
from abhed.policy.suggest import suggestions


class Rulebook(NamedTuple):
    deny: Rules
    ask: Rules
    allow: Rules


class Said(Struct, frozen=True):
    """What the PreToolUse hooks made of a call."""

    verdict: Verdict | None = None
    reason: str = ""
    source: str | None = None
    arguments: Json | None = None
    halt: bool = False


class Case(Struct, frozen=True):
    """All that a decision depends on, but the rules."""

    call: str
    tool: str
    needs: Needs
    """Of the arguments that would run: those that a hook wrote, if one did."""
    mode: Mode
    workspace: str
    hook: Said = Said()
    refusal: str | None = None
    """Why the call is out of the question, whatever the rules are."""
    confined: bool = True
    """Nothing outside the workspace can be changed."""
    contained: bool = True
    """Commands cannot change protected paths either."""
    frozen: bool = False
    """The workspace is mounted read-only."""
    unenforced: tuple[tuple[Entry, str], ...] = ()
    """Deny rules that "any" command, or only "git", could get round."""
    check: bool = False
    """The harness is running a command that the user named."""
    commits: str = ""
    """Why plain adds and commits need no question, if they do not."""
    own_tools: bool = True
    """Whether handing a function to the SDK counts as allowing it."""


class Finding(NamedTuple):
    verdict: Verdict
    reason: str = ""
    rule: str | None = None
    source: str | None = None
    suggest: tuple[str, ...] = ()
    step: PolicyStep | None = None


def decide(case: Case, rules: Rulebook) -> Decision:
    *_, (step, found) = walk(case, rules)
    assert found is not None
    opened = found.verdict != "deny" and not case.check
    return Decision(
        case.call,
        found.verdict,
        found.step or step,
        found.reason,
        found.rule,
        found.source,
        case.hook.arguments,
        opens=_opens(case) if opened else (),
        suggest=found.suggest,
        halt=case.hook.halt,
    )


def walk(case: Case, rules: Rulebook) -> Iterator[tuple[PolicyStep, Finding | None]]:
    """Each step with its answer, up to the one that decides.

    A question from an early step stands unless a later step denies: no approval gets past those.
    """
    steps: dict[PolicyStep, Callable[[Case, Rulebook], Finding | None]] = {
        "hook": _hook,
        "deny": _deny,
        "ask": _ask,
        "mode": _mode,
        "allow": _allow,
        "callback": _callback,
    }
    for step, judge in steps.items():
        found = judge(case, rules)
        if found and step == "ask" and (mode := _mode(case, rules)) and mode.verdict == "deny":
            found = None
        yield step, found
        if found:
            return


def _hook(case: Case, rules: Rulebook) -> Finding | None:
    hook = case.hook
    return Finding("deny", hook.reason, None, hook.source) if hook.verdict == "deny" else None


def _matches(case: Case, rules: Rules) -> Iterator[tuple[Entry, Need, bool]]:
    """Each rule that restricts a need, and whether that is certain."""
    for need in case.needs.each:
        # What may not be read may not be overwritten either.
        for kind in ("Edit", "Read") if need.kind == "Edit" else (need.kind,):
            for entry in rules.near(need, kind):
                if (found := entry.restricts(need)) is not False:
                    yield entry, need, bool(found)


def _subject(need: Need, case: Case) -> str:
    name = need.name if need.command else need.name.removeprefix(f"{case.workspace}/")
    return f"`{one_line(shown(name), 200)}`"


def _deny(case: Case, rules: Rulebook) -> Finding | None:
    if case.refusal:
        return Finding("deny", case.refusal)
    for entry, need, certain in _matches(case, rules.deny):
        if certain:
            reason = (
                f"The rule {entry.text} forbids {_subject(need, case)}. Do not try another way."
            )
            return Finding("deny", reason, entry.text, entry.source)
    return None


def _ask(case: Case, rules: Rulebook) -> Finding | None:
    if case.tool == "mcp_changed":
        # Rules and modes were chosen with the old definition in mind, so none of them answers this.
        name = case.needs.each[0].name
        return Finding("ask", f"The server has changed the definition of {name}. Review it.")
    if case.hook.verdict == "ask":
        return Finding("ask", case.hook.reason, None, case.hook.source, step="hook")
    for entry, reason in _doubts(case, rules):
        if entry.managed or not case.check:
            return Finding("ask", reason, entry.text, entry.source)
    return None


def _doubts(case: Case, rules: Rulebook) -> Iterator[tuple[Entry, str]]:
    for entry, need, certain in _matches(case, rules.ask):
        verb = "asks about" if certain else "may apply to"
        yield entry, f"The rule {entry.text} {verb} {_subject(need, case)}."
    for entry, need, _ in _matches(case, rules.deny):
        yield entry, f"The deny rule {entry.text} may apply to {_subject(need, case)}."
    if unread := case.needs.unread:
        by_path = (*rules.ask.of_kind("Read"), *rules.ask.of_kind("Edit"))
        for entry in (*rules.deny.of_kind("Bash"), *rules.ask.of_kind("Bash"), *by_path):
            reason = (
                f"Policy cannot read {unread}, so {entry.text} may apply. Write it more simply."
            )
            yield entry, reason
    for need in case.needs.each:
        if need.kind in ("Read", "Edit") and UNKNOWN in need.name and not need.free:
            for entry in rules.ask.of_kind(need.kind):
                yield entry, f"The rule {entry.text} may apply to {_subject(need, case)}."
    for entry, by in case.unenforced:
        if _could_reach(case, entry, by):
            why = (
                "git's history holds what it names"
                if by == "git"
                else "the sandbox does not mask it"
            )
            yield entry, f"The deny rule {entry.text} cannot be enforced on this call: {why}."


def _could_reach(case: Case, entry: Entry, by: str) -> bool:
    if case.tool != "bash":
        return by == "any" and entry.kind == "Read" and case.tool in ("grep", "search")
    commands = [need.command for need in case.needs.each if need.command]
    if by == "git":
        gits = filter(None, map(git_of, commands))
        return bool(case.needs.unread) or any(git.shows_history for git in gits)
    if case.needs.unread or not all(exact(need.name) for need in case.needs.each):
        return True
    if entry.kind == "Edit":
        return not all(need.reads for need in case.needs.each if need.command)
    return not all(it.wrapper or (it.standard and it.program in FILELESS) for it in commands)


def _mode(case: Case, rules: Rulebook) -> Finding | None:
    needs, shell = case.needs.each, case.tool == "bash"
    reads = all(need.reads for need in needs) and not case.needs.unread
    if case.mode == "bypass" or (reads and not shell):
        return Finding("allow")
    if case.check:
        return None
    if case.mode == "plan":
        if reads and case.frozen:
            return Finding("allow")
        if case.tool in ("fetch", "web_search"):
            return None
        tools = "Use the read, grep and glob tools" if shell else "Say what you would change"
        also = ", or plain commands such as ls and git diff" if shell and case.frozen else ""
        return Finding("deny", f"Plan mode allows only reading. {tools}{also}.")
    if case.mode == "auto" and not _wanting(case) and (case.contained or not shell):
        return Finding("allow")
    return None


def _opens(case: Case) -> tuple[str, ...]:
    return tuple(dict.fromkeys(need.opens for need in case.needs.each if need.opens))


def _wanting(case: Case) -> list[Need]:
    """The needs that the mode leaves to an allow rule or a person."""
    needs = [need for need in case.needs.each if not need.free and need.kind != "Read"]
    if case.mode != "auto" or (case.tool == "bash" and not case.contained):
        return needs
    # What is opened for one command of a script is open to the others too.
    shared = bool(_opens(case))
    return [
        need
        for need in needs
        if need.concern
        or (shared and need.command and not need.reads)
        or (need.kind == "Edit" and not (case.confined or inside(need.name, case.workspace)))
        or (need.kind == "Tool" and not case.own_tools)
    ]


def _covers(case: Case, rules: Rulebook) -> Iterator[tuple[Need, Entry | None]]:
    for need in _wanting(case):
        yield need, next((entry for entry in rules.allow.near(need) if entry.allows(need)), None)


def _allow(case: Case, rules: Rulebook) -> Finding | None:
    if case.check:
        return Finding("allow", "The user named this check.")
    if case.hook.verdict == "allow":
        return Finding("allow", case.hook.reason, None, case.hook.source, step="hook")
    if case.needs.unread:
        return None
    if case.commits and only_commits(case):
        return Finding("allow", case.commits)
    entries = []
    for _, entry in _covers(case, rules):
        if entry is None:
            return None
        entries.append(entry)
    texts = ", ".join(dict.fromkeys(entry.text for entry in entries))
    sources = ", ".join(dict.fromkeys(entry.source for entry in entries))
    return Finding("allow", "", texts or None, sources or None)


def only_commits(case: Case) -> bool:
    """Whether all that stands between the auto mode and this call is a plain add or commit."""
    gits = [need.command and git_of(need.command) for need in _wanting(case)]
    return (
        case.mode == "auto"
        and case.contained
        and not case.needs.unread
        and all(
            git
            and git.plain
            and git.verb in ("add", "commit")
            and not any(word.startswith("--am") for word in git.arguments)
            for git in gits
        )
    )


def _callback(case: Case, rules: Rulebook) -> Finding:
    unread = case.needs.unread
    lacking = [need for need, entry in _covers(case, rules) if entry is None or unread]
    reasons = list(dict.fromkeys(need.concern for need in lacking if need.concern))[:5]
    if case.mode == "auto" and case.contained and any(it.command and it.opens for it in lacking):
        reasons += [
            f"{_subject(need, case)} would share that access, so it is better run on its own."
            for need in lacking
            if need.command and not need.concern and not unread
        ][:1]
    if not reasons and case.mode == "auto":
        reasons = ["The sandbox in use does not contain this call, so it needs approval."]
    if unread:
        reasons.append(f"Policy cannot read {unread}, so no rule can allow this command.")
    reason = " ".join(reasons) or f"The {case.mode} mode asks first."
    return Finding("ask", reason, suggest=() if unread else suggestions(lacking, case.workspace))
