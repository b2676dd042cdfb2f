"""Asks the user about a call, or about a plan."""

import msgspec
from rich.text import Text

from abhed.access.terminal.diffs import diff_rows, is_diff
from abhed.access.terminal.markdown import rendered
from abhed.access.terminal.paint import joined, plain, wrapped
from abhed.access.terminal.screen import Screen
from abhed.core.events import Mode
from abhed.core.text import one_line
from abhed.sdk import Approval

_RULES_IN_OPTION = 120


async def approve(screen: Screen, approval: Approval, folder: str) -> bool:
    """False if the user wants the run to stop."""
    rules = ", ".join(approval.decision.suggest)
    screen.block(_shown(approval, folder, screen.width))
    always = rules if len(rules) <= _RULES_IN_OPTION else "what the rules above name"
    if always != rules:
        screen.print(wrapped(plain(rules), screen.width, plain("  Rules: ", "dim")))
    options = {
        "y": "Yes",
        **({"a": f"Yes, and always allow {always}"} if rules else {}),
        "n": "No",
        "m": "No, with a message for the model",
    }
    while True:
        letters = "".join(options)
        chosen = await screen.choose("Allow this?", list(options.values()), letters=letters)
        if chosen is None:
            return False
        if letters[chosen] in "ya":
            await approval.allow(always=letters[chosen] == "a")
            return True
        message = "" if letters[chosen] == "n" else await screen.question("What should it do?")
        if message is not None:
            await approval.deny(message)
            return True


def _shown(approval: Approval, folder: str, width: int) -> list[Text]:
    """All of what would be done, however long: nothing that is approved is ever folded."""
    decision, arguments = approval.decision, dict(approval.arguments)
    who = "A subagent asks: " if "." in approval.agent else ""
    path = str(arguments.pop("path", "")).removeprefix(f"{folder}/")
    head = joined(who, (approval.tool.capitalize(), "bold"), " ", path)
    rows = wrapped(head, width, plain("? ", "yellow"))
    if approval.tool == "bash" and "command" in arguments:
        rows += wrapped(plain(str(arguments.pop("command")), "bold"), width, plain("  $ ", "dim"))
    if is_diff(decision.preview):
        rows += diff_rows(decision.preview, width, names=not path)
    elif decision.preview:
        rows += wrapped(plain(decision.preview.rstrip()), width, "    ")
    if not (path and decision.preview):
        for name, value in arguments.items():
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            rows += wrapped(plain(text), width, plain(f"    {one_line(name, 30)}: ", "dim"))
    rule = decision.rule if decision.rule and decision.rule not in decision.reason else ""
    origin = " in ".join(filter(None, (rule, decision.source))) if rule else ""
    why = f"{decision.reason} ({origin})" if origin else decision.reason
    return rows + wrapped(plain(why), width, plain("  └ ", "dim"))


async def approve_plan(screen: Screen, plan: str, modes: list[Mode]) -> tuple[Mode, str] | None:
    """The mode to go on in and what to tell the model, if anything. None changes nothing."""
    screen.block([joined(("? ", "yellow"), ("Plan", "bold")), *rendered(plan, screen.width)])
    options = [f"Yes, in {mode} mode" for mode in modes]
    others = ["No, keep planning, with a message", f"No, only switch to {modes[0]} mode"]
    chosen = await screen.choose("Carry out this plan?", options + others)
    if chosen is None:
        return None
    if chosen < len(modes):
        return modes[chosen], "The plan is approved. Carry it out."
    if chosen == len(modes):
        return "plan", await screen.question("What should change?") or ""
    return modes[0], ""
