"""`/diff` and `/undo`."""

from typing import TYPE_CHECKING

from abhed.access.terminal.diffs import diff_rows, tally
from abhed.access.terminal.paint import count, homely, joined, plain, wrapped
from abhed.core.errors import AbhedError
from abhed.core.events import Note
from abhed.core.text import one_line

if TYPE_CHECKING:
    from abhed.access.terminal.chat import Chat

DIFF_LINES = 5000


async def show_changes(chat: "Chat", arguments: str) -> None:
    screen = chat.screen
    if not (diff := await chat.session.parts.checkpoints.diff()):
        screen.say("This session has changed nothing.")
        return
    lines = diff.split("\n")
    screen.block(diff_rows("\n".join(lines[:DIFF_LINES]), screen.width, names=True))
    screen.block([joined("  ", tally(diff))])
    if len(lines) > DIFF_LINES:
        whole = f"abhed undo {chat.session.id} --all --diff"
        screen.say(f"Cut at {DIFF_LINES:,} lines. `{whole}` shows all, in reverse, before it asks.")


async def undo(chat: "Chat", arguments: str) -> None:
    if arguments not in ("", "all"):
        raise AbhedError("Give /undo for the last task, or /undo all for the whole session.")
    screen, checkpoints = chat.screen, chat.session.parts.checkpoints
    if not (plan := await checkpoints.plan_undo(everything=bool(arguments))):
        screen.say("There is nothing to undo.")
        return
    lines = plan.lines()
    screen.block([row for line in lines for row in wrapped(plain(line), screen.width, "  ")])
    while (
        chosen := await screen.choose("Undo this?", ["Yes", "No", "Show the lines"], letters="yn")
    ) == 2:
        screen.block(diff_rows(plan.patch, screen.width, names=True))
    if chosen != 0:
        screen.say("Nothing was changed.")
        return
    done = await checkpoints.apply_undo(plan)
    paths = done.changes.paths
    said = f"The user undid your changes to: {one_line(', '.join(paths), 2000)}"
    await chat.session.note(Note("undo", said, shown=bool(paths)))
    screen.say(f"Reverted {count(len(paths), 'path')}. What was replaced is in {homely(done.kept)}")
    for path, why in done.conflicts.items():
        screen.warn(f"{path} stays as it is: {why}")
