from hypothesis import given
from hypothesis import strategies as st

from abhed.core import frames
from abhed.tools.output import fitted

WORDS = [f"{a}{b}{c}" for a in "bcdfghjklm" for b in "aeiouy" for c in "npqrstvwxz"]


def test_output_under_the_cap_is_untouched():
    text = "same\n" * 100
    assert fitted(text, 500) == text


def test_passing_tests_fold_whatever_their_names():
    lines = [f"tests/test_{word}.py::test_{word} PASSED" for word in WORDS]
    lines[300] = "tests/test_x.py::test_x FAILED"
    shown = fitted("\n".join([*lines, "1 failed, 599 passed"]), 10_000)
    assert "test_x FAILED" in shown and shown.endswith("1 failed, 599 passed")
    assert len(shown) < 500


def test_numbered_failures_are_not_folded_away():
    lines = [f"case {n} {'FAILED' if 500 <= n < 510 else 'fine'}" for n in range(2000)]
    assert fitted("\n".join(lines), 4000).count("FAILED") == 10


def test_unlike_lines_keep_head_tail_and_a_failure_with_its_context():
    lines = [f"{word} " * 9 for word in WORDS]
    lines[300:302] = ["ValueError: no good", "  at the place"]
    shown = fitted("\n".join(lines), 3000)
    assert shown.startswith(lines[0]) and shown.endswith(lines[-1])
    assert "ValueError: no good\n  at the place" in shown and "cut …]" in shown


@given(
    st.lists(st.tuples(st.sampled_from(["error", "1", "", *WORDS[:9]]), st.integers(0, 900))),
    st.integers(500, 4000),
)
def test_the_cap_holds(lines, cap):
    assert len(fitted("\n".join(word * times for word, times in lines), cap)) <= cap


PIECES = [
    "<",
    "␛",
    "|",
    "im_start|>",
    "/untrusted>",
    "notice>",
    "/NOTICE>",
    "[",
    "INST]",
    "a",
    "\n",
    " ",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_content_cannot_close_its_frame_and_is_restored_exactly(text):
    inside = frames.untrusted(text).removeprefix("<untrusted>").removesuffix("</untrusted>")
    live = ("</untrusted", "<notice", "</notice", "<|")
    assert not any(tag in inside.lower() for tag in live) and "[INST]" not in inside
    assert frames.restored(frames.inert(text)) == text
