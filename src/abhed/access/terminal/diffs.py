"""Unified diffs, in colour and with line numbers."""

import re

from rich.text import Text

from abhed.access.terminal.paint import joined, plain, wrapped

_HUNK = r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@"
_HEADS = ("--- ", "diff --git ", "index ", "new file mode ", "deleted file mode ")


def is_diff(text: str) -> bool:
    return re.search(f"^{_HUNK}", text, re.MULTILINE) is not None


def _lines(diff: str) -> list[tuple[str, int, str]]:
    """Each line's sign, number and text. A hunk's counts tell its content from a file's heading."""
    lines: list[tuple[str, int, str]] = []
    old = new = old_left = new_left = 0
    source = ""
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1]
        if hunk := re.match(_HUNK, line):
            old, old_left, new, new_left = (int(each or 1) for each in hunk.groups())
            if lines and lines[-1][1]:
                lines.append(("gap", 0, ""))
        elif (old_left > 0 or new_left > 0) and sign in ("+", "-", " "):
            lines.append((sign, old if sign == "-" else new, line[1:]))
            old, old_left = old + (sign != "+"), old_left - (sign != "+")
            new, new_left = new + (sign != "-"), new_left - (sign != "-")
        elif line.startswith("+++ "):
            gone = line == "+++ /dev/null"
            path = source.removeprefix("a/") if gone else line[4:]
            from_git = source.startswith("a/") or source == "/dev/null"
            lines.append(("file", 0, path.removeprefix("b/") if from_git else path))
        elif line.startswith(_HEADS):
            source = line[4:]
            if line.startswith("diff "):
                lines.append(("heading", 0, line.rpartition(" b/")[2]))
        else:
            lines.append(("other", 0, line))
    return lines


def tally(diff: str) -> Text:
    signs = [sign for sign, _, _ in _lines(diff)]
    return joined((f"+{signs.count('+')}", "green"), " ", (f"-{signs.count('-')}", "red"))


def diff_rows(diff: str, width: int, *, names: bool = False) -> list[Text]:
    lines, rows, named = _lines(diff), list[Text](), False
    digits = len(str(max((number for _, number, _ in lines), default=0)))
    for sign, number, text in lines:
        if sign in ("file", "heading"):
            if names and not (named and sign == "file"):
                rows += [Text()] if rows else []
                rows += wrapped(plain(text, "bold"), width, "  ")
            named = sign == "heading"
        elif sign == "gap":
            rows.append(plain(f"    {'⋮':>{digits}}", "dim"))
        elif sign == "other":
            rows += wrapped(plain(text, "dim"), width, "    ")
        else:
            style = {"+": "green", "-": "red"}.get(sign, "")
            opening = joined((f"    {number:>{digits}} ", "dim"), (f"{sign} ", style))
            rows += wrapped(plain(text, style), width, opening)
    return rows
