from hypothesis import given, settings
from hypothesis import strategies as st

from abhed.access.terminal.diffs import diff_rows, tally
from abhed.access.terminal.markdown import Markdown, rendered
from abhed.access.terminal.own_commands import OwnCommand
from abhed.access.terminal.paint import ansi
from abhed.core.text import printable, without_escapes

PIECES = [
    *("\n", "\n", "\r\n", "\n\n", " ", "\t", "word", "漢字", "# ", "- ", "1. ", "> ", "---", "|"),
    *("| a | b |\n|---|--:|\n", "```", "```python\n", '"""', "**", "`", "[x](y)", "![a](b)"),
    *("<http://a>", "~~", "\\", "&#13;", "\x1b[2J", "\r", "\x0c", "\u2028", "[ ] "),
]


def text_of(rows):
    return [row.plain.rstrip() for row in rows]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(1, 9), st.integers(10, 90))
def test_any_reply_looks_the_same_however_it_is_cut_and_holds_no_controls(pieces, size, width):
    source, markdown, rows = "".join(pieces), Markdown("  "), []
    for at in range(0, len(source), size):
        rows += markdown.feed(source[at : at + size], width)
        markdown.unfinished(width, 5)
    rows += markdown.finish(width)
    assert list(map(ansi, rows[1:])) == list(map(ansi, rendered(source, width)))
    for row in rows:
        assert printable(bare := without_escapes(ansi(row))) == bare and "\n" not in bare


def test_markdown_keeps_every_word():
    source = (
        "## Steps\n\n1. Call `f(*a)` on **my_file_name**, then see [docs](http://d)\n"
        "   ```sh\n   # not a heading\n   ```\n\n| n | what |\n|--:|---|\n| 10 | a \\| b |"
    )
    assert text_of(rendered(source, 44)) == [
        "  Steps",
        "",
        "  1. Call f(*a) on my_file_name, then see",
        "     docs (http://d)",
        "    # not a heading",
        "",
        "   n   what",
        "  ──────────",
        "  10   a | b",
    ]


def test_a_reply_with_no_newline_is_not_held_back_for_ever():
    markdown = Markdown()
    rows = markdown.feed("word " * 10_000, 80)
    assert rows and len(markdown.unfinished(80, 20)) < 60


def test_lines_that_look_like_headings_are_not_hidden_from_a_diff():
    diff = "--- q.sql\n+++ q.sql\n@@ -9,2 +9,2 @@\n--- comment\n+++ counter\n same"
    assert text_of(diff_rows(diff, 80)) == [
        "     9 - -- comment",
        "     9 + ++ counter",
        "    10   same",
    ]
    assert tally(diff).plain == "+1 -1"


def test_arguments_stay_text_in_a_users_command():
    assert OwnCommand("", "Fix $1: $ARGUMENTS").prompt(r'"a b" \1 $1') == r'Fix a b: "a b" \1 $1'
    assert OwnCommand("", "Review.").prompt("x") == "Review.\n\nx"
