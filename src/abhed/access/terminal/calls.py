"""How a tool call and its result look."""

from rich.text import Text

from abhed.access.describe import subject
from abhed.access.terminal.diffs import diff_rows, tally
from abhed.access.terminal.markdown import rendered
from abhed.access.terminal.paint import clipped, count, folded, joined, plain, wrapped
from abhed.core.events import Action, Observation
from abhed.core.text import one_line, without_escapes

OUTPUT_ROWS, DIFF_ROWS = 4, 30
_COUNTED = {"read": "line", "grep": "line", "glob": "file"}
_GUTTER = plain("  │ ", "dim")


def title(action: Action, folder: str, width: int) -> Text:
    arguments = action.arguments
    about = "" if action.tool == "plan" else subject(arguments)
    if action.tool == "grep" and "path" in arguments:
        about += f" in {arguments['path']}"
    if action.tool != "bash":
        about = about.replace(f"{folder}/", "")
    name = "Check" if action.by == "harness" and action.tool == "bash" else action.tool
    return joined(
        (name.capitalize() if name.isalpha() else name, "bold"), " ", one_line(about, width)
    )


def output_rows(output: str, width: int, most: int) -> list[Text]:
    """The end of a command's output. Of a line that was redrawn, the last state."""
    lines = without_escapes(output[-most * 2000 :]).rstrip().split("\n")[-most:]
    shown = (line.rstrip("\r").rpartition("\r")[2][: width * 2] for line in lines)
    return [clipped(joined(_GUTTER, (line, "dim")), width) for line in shown] if any(lines) else []


def ending_rows(output: str, width: int, most: int) -> list[Text]:
    """The same, with a row that counts what is left out."""
    if (earlier := output.rstrip().count("\n") + 1 - most) <= 1:
        return output_rows(output, width, most + 1)
    counted = joined(_GUTTER, (f"… {earlier:,} earlier lines (ctrl+o)", "dim"))
    return [clipped(counted, width), *output_rows(output, width, most)]


def whole_output(output: str, width: int) -> list[Text]:
    return wrapped(plain(without_escapes(output).rstrip()), width, _GUTTER, _GUTTER)


def result_rows(
    action: Action, seen: Observation, folder: str, width: int, *, previewed: bool, by: str = ""
) -> list[Text]:
    """One row for the call, and under it what a person would want to see at once."""
    facts, lines = seen.facts, len(seen.output.rstrip().splitlines())
    note, body = plain(""), []
    if facts.diff:
        note = tally(facts.diff)
        body = [] if previewed else folded(diff_rows(facts.diff, width), DIFF_ROWS)
    elif facts.plan is not None:
        body = rendered(facts.plan, width)
    elif action.tool in _COUNTED and seen.ok and not facts.same_as:
        counted = count(lines, _COUNTED[action.tool])
        note = plain(counted if lines else one_line(seen.remark, 40), "dim")
    elif action.tool in ("bash", "job"):
        body = ending_rows(seen.output, width, OUTPUT_ROWS)
    if not seen.ok or action.arguments.get("background"):
        remark = one_line(seen.remark or seen.output, 400)
        body += wrapped(plain(remark, "dim" if seen.ok else "red"), width, plain("  └ ", "dim"))
    mark = plain("● ", "green") if seen.ok else plain("✗ ", "red")
    head = joined(mark, (by, "dim"), title(action, folder, width))
    if note:
        head = joined(clipped(head, width - note.cell_len - 2), "  ", note)
    return [clipped(head, width), *body]
