import json
import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from abhed.core.errors import ToolError
from abhed.tools.matching import replaced
from tests.support.model_server import bash, call

EDITS = {
    "crlf": (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
    "mixed endings": (b"a\nb\r\nc\nd\r\n", "b\nc\nd", "B\nc\nd", b"a\nB\r\nc\nd\r\n"),
    "bom": (b"\xef\xbb\xbfone\ntwo", "one", "1", b"\xef\xbb\xbf1\ntwo"),
    "latin-1 elsewhere": (b"caf\xe9\nx = 1\n", "x = 1", "x = 2", b"caf\xe9\nx = 2\n"),
    "latin-1 inside": (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
    "spaces for tabs": (
        b"if a:\n\tb()\n\tc()\n",
        "    b()\n    c()",
        "    b()\n    if d:\n        c()",
        b"if a:\n\tb()\n\tif d:\n\t\tc()\n",
    ),
    "one tab too few": (
        b"{\n\t\tb()\n\t\tc()\n}\n",
        "\tb()\n\tc()",
        "\tb()\n\tx()\n\tc()",
        b"{\n\t\tb()\n\t\tx()\n\t\tc()\n}\n",
    ),
    "too shallow, one line": (b"\t\tb()\n", "\tb()", "\tb()\n\tx()", b"\t\tb()\n\t\tx()\n"),
    "two spaces for four": (
        b"f\n    g\n        h\n",
        "  g\n    h",
        "  g\n    h\n      i",
        b"f\n    g\n        h\n            i\n",
    ),
    "two spaces for four, at one depth": (
        b"f\n    g\n    h\n",
        "  g\n  h",
        "  g\n  if x:\n    h",
        b"f\n    g\n    if x:\n        h\n",
    ),
    "copied from the first word": (
        b"        if a:\n            b\n",
        "if a: \n            b",
        "if a: \n            if c:\n                b",
        b"        if a:\n            if c:\n                b\n",
    ),
    "trailing spaces": (b"a  \nb\n", "a\nb\n", "a\nc\n", b"a  \nc\n"),
    "loose deletion": (b"a\r\n\tb\r\nc\r\n", "    b\n", "", b"a\r\nc\r\n"),
    "look-alikes": (
        "it’s\u00a0here: old\n".encode(),
        "it's here: old",
        "it's here: 'new'",
        "it’s\u00a0here: 'new'\n".encode(),
    ),
    "control token, as shown": (b"<|end|>a\n", "<␛|end|>a", "<␛|end|>b", b"<|end|>b\n"),
    "control token, plain": (b"<|end|>a\n", "<|end|>a", "<|end|>b", b"<|end|>b\n"),
    "backslashes": (b"p = 1\n", "1", r"'\1\g<0>\n'", rb"p = '\1\g<0>\n'" + b"\n"),
}  # fmt: skip


async def test_an_edit_changes_only_what_it_means(play, workspace):
    for name, (before, *_) in EDITS.items():
        (workspace / name).write_bytes(before)
    results = await play(*(call("edit", path=n, old=e[1], new=e[2]) for n, e in EDITS.items()))
    assert {n: (workspace / n).read_bytes() for n in EDITS} == {n: e[3] for n, e in EDITS.items()}
    said = dict(zip(EDITS, results, strict=True))
    assert "loosely" in said["spaces for tabs"] and "+\tif d:" in said["spaces for tabs"]
    assert "look-alike" in said["look-alikes"]
    assert "loosely" not in said["crlf"]


@given(st.text("ab \t\r\n’"), st.text("xy\n"), st.text("ab \t\r\n"))
def test_no_byte_outside_an_exact_match_changes(before, new, after):
    changed, _ = replaced(f"{before}OLD{after}", "OLD", new, everywhere=False)
    assert changed.startswith(before) and changed.endswith(after)
    assert changed[len(before) : len(changed) - len(after)].replace("\r\n", "\n") == new


@given(st.text("ab \t\r\n"), st.text("ab \t\n", min_size=1), st.text("ab \t\n"))
def test_any_edit_applies_or_is_refused_and_keeps_visible_text_elsewhere(text, old, new):
    assume(old != new)
    try:
        changed, _ = replaced(text, old, new, everywhere=False)
    except ToolError:
        return
    assert changed.count("a") == text.count("a") - old.count("a") + new.count("a")


async def test_refused_edits_leave_the_file_alone(play, workspace):
    content = b"def total(items):\n    return sum(items)\nx = 1\nx = 1\n# caf\xe9\n"
    (workspace / "a.txt").write_bytes(content)
    miss, twice, encoding, absent = await play(
        call("edit", path="a.txt", old="return sum(item)", new="return 0"),
        call("edit", path="a.txt", old="x = 1", new="x = 2"),
        call("edit", path="a.txt", old="total", new="tötal"),
        call("edit", path="b.txt", old="a", new="b"),
    )
    assert "2\t    return sum(items)" in miss
    assert "2 places (lines 3, 4)" in twice
    assert "not UTF-8" in encoding
    assert "no file b.txt" in absent
    assert (workspace / "a.txt").read_bytes() == content


async def test_links_and_modes_survive(play, workspace):
    (workspace / "run.sh").write_text("echo one\n")
    (workspace / "run.sh").chmod(0o755)
    (workspace / "link.sh").symlink_to("run.sh")
    await play(call("edit", path="link.sh", old="one", new="two"))
    assert os.readlink(workspace / "link.sh") == "run.sh"
    assert (workspace / "run.sh").read_text() == "echo two\n"
    assert (workspace / "run.sh").stat().st_mode & 0o777 == 0o755
    assert sorted(os.listdir(workspace)) == ["link.sh", "run.sh"]


async def test_a_whole_file_write_needs_current_knowledge(play, workspace):
    path = workspace / "a.txt"
    path.write_bytes(b"\xef\xbb\xbfmine\r\n")

    def after_the_user_edits(body):
        path.write_bytes(b"\xef\xbb\xbfnewer\r\n")
        return call("write", path="a.txt", content="two\n")

    unread, stale, written = await play(
        call("write", path="a.txt", content="one\n"),
        after_the_user_edits,
        call("write", path="a.txt", content="three\n"),
    )
    assert "not read" in unread and "1\tmine" in unread
    assert "changed since" in stale and "1\tnewer" in stale
    assert "Changed a.txt" in written
    assert path.read_bytes() == b"\xef\xbb\xbfthree\r\n"


@pytest.mark.parametrize(
    ("name", "good", "old", "new"),
    [
        ("a.py", "f(1)\n", "1)", "1"),
        ("a.json", '{"a": 1}', "1", "1,"),
        ("a.toml", "a = 1\n", "1", ""),
        ("a.yaml", "a: [1]\n", "]", ""),
        ("a.sh", "if true; then :; fi\n", " fi", ""),
    ],
)
async def test_an_edit_that_breaks_syntax_says_so(play, name, good, old, new):
    created, broken, still = await play(
        call("write", path=f"new/{name}", content=good),
        call("edit", path=f"new/{name}", old=old, new=new),
        call("edit", path=f"new/{name}", old=good[0], new=good[0] * 2, all=True),
    )
    assert ["syntax error" in each for each in (created, broken, still)] == [False, True, False]


async def test_a_mask_is_never_written_into_a_file(play, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-canary-0123456789")
    (workspace / "conf").write_text("key=sk-canary-0123456789\nport=1\n")
    read, edit, write, _ = await play(
        bash("cat conf"),
        call("edit", path="conf", old="key=[masked secret]", new="token=[masked secret]"),
        call("write", path="copy", content="key=[masked secret]\n"),
        call("edit", path="conf", old="port=1", new="port=2"),
    )
    assert "sk-canary" not in read and "Not written" in write and "hidden value" in edit
    assert (workspace / "conf").read_text() == "key=sk-canary-0123456789\nport=2\n"


async def test_notebooks_go_by_cell(play, workspace):
    plot = {"output_type": "display_data", "data": {"image/png": "iVBOR" * 9000}, "metadata": {}}
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": ["# Título"]},
        {"cell_type": "code", "outputs": [plot], "source": ['s = "a"\n', "plot(s)"]},
    ]
    before = json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"
    (workspace / "n.ipynb").write_text(before)
    read, _, write = await play(
        call("read", path="n.ipynb"),
        call("edit", path="n.ipynb", old='"a"\nplot(s)', new='"b"\nplot(s)'),
        call("write", path="n.ipynb", content="print(1)"),
    )
    assert 's = "a"' in read and "image/png left out" in read and "iVBOR" not in read
    assert "not a notebook" in write
    assert (workspace / "n.ipynb").read_text() == before.replace(r"\"a\"", r"\"b\"")


def test_spacing_inside_a_line_may_differ():
    text, remark = replaced("f(a, b)\ng()\n", "f(a,  b)\ng()", "f(a,  b)\nh()", everywhere=False)
    assert text == "f(a, b)\nh()\n" and "loosely" in remark


@pytest.mark.parametrize("separator", [";", "\n", "\r\n"])
def test_replacing_every_match_in_a_large_file_takes_one_pass(separator):
    text = f"old{separator}" * 400_000 + "\r\n" * (separator == ";")
    ending = "\n" if separator == "\n" else "\r\n"
    assert replaced(text, "old", "a\nb", everywhere=True)[0] == text.replace("old", f"a{ending}b")


def test_the_nearest_lines_are_found_deep_in_a_large_file():
    text = "".join(f"value_{n} = compute({n})\n" for n in range(80_000))
    with pytest.raises(ToolError) as miss:
        replaced(text, "value_70000 = compte(70000)", "x", everywhere=False)
    assert "70001\tvalue_70000 =" in miss.value.nearest


async def test_a_file_that_the_user_will_never_see_is_not_reported_as_made(play, workspace):
    beside, home, inside, folder = await play(
        call("write", path="/tmp/beside.txt", content="x"),
        call("write", path="~/notes.txt", content="x"),
        call("write", path="inside.txt", content="x"),
        call("write", path="folder/", content=""),
    )
    assert "will not last" in beside and "will not last" not in inside
    assert "must name a file" in folder and not (workspace / "folder").exists()
    assert "Only bash expands ~" in home and not (workspace / "~").exists()
