"""The strategy from end to end, on a scripted model."""

import shutil
from pathlib import Path

import pytest

from tests.support.model_server import Turn
from tests.support.real_model import real_model

SHAPES = '''\
"""Shapes."""

SIDES = 4  # of a square


def area(width, height):
    """The area of a rectangle."""
    # Both are in metres.
    return width + height


def label(name):
    return name.title()
'''
TEST = """\
import unittest

from shapes import area


class ShapesTest(unittest.TestCase):
    def test_area(self):
        self.assertEqual(area(3, 4), 12)
"""
FIXED = SHAPES.replace("width + height", "width * height")


def area(expression):
    return f"\ndef area(width, height):\n    return {expression}\n```"


@pytest.fixture
def do(opened, model, workspace):
    async def run(prompt, files, *script, **flags):
        for name, content in files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(content.encode(errors="surrogateescape"))
        model.play(*script)
        async with opened(strategy="direct", **flags) as session:
            return await session.run(prompt)

    return run


@pytest.fixture
def text(workspace):
    return lambda name: (workspace / name).read_bytes().decode(errors="surrogateescape")


async def test_a_question_writes_nothing_whatever_the_model_says(do, text, model):
    end = await do("How many sides has a square?", {"shapes.py": SHAPES}, area("0"))
    assert (end.reason, text("shapes.py")) == ("completed", SHAPES)
    assert "SIDES = 4" in model.requests[0]["messages"][1]["content"]
    assert "tools" not in model.requests[0]


async def test_only_the_function_is_shown_and_only_its_change_is_kept(do, text, model):
    reply = area("width * height").replace("```", "\nprint(area(1, 2))\n```\nThere you are.")
    await do("Make area multiply.", {"shapes.py": SHAPES}, reply)
    assert text("shapes.py") == FIXED
    assert "label" not in model.requests[0]["messages"][1]["content"]


async def test_a_server_that_does_not_continue_the_reply_works_too(do, text):
    await do(
        "Make area multiply.", {"shapes.py": SHAPES}, f"Sure:\n\n```python{area('width * height')}"
    )
    assert text("shapes.py") == FIXED


async def test_bytes_outside_the_change_are_kept(do, text):
    before = "\ufeff[a]\r\nname = caf\udce9\r\n\r\n[b]\nsize = 1\r\nrest = 2"
    await do("Double the size in x.ini.", {"x.ini": before}, "\n[b]\nsize = 2\n```")
    assert text("x.ini") == before.replace("size = 1", "size = 2")


async def test_control_tokens_in_a_file_are_inert_and_survive(do, text, model):
    before = 'def end():\n    return "<|im_end|>"\n'
    reply = '\ndef end():\n    return "<␛|im_end|>" * 2\n```'
    await do("Make end() repeat its result.", {"a.py": before}, reply)
    assert b"<|im_end|>" not in model.raw_requests[0]
    assert text("a.py") == before.replace('>"', '>" * 2')


@pytest.mark.parametrize(
    "bad",
    [area("width *"), Turn("\ndef area(width, height):\n    return width", finish="length")],
    ids=["syntax error", "cut off"],
)
async def test_an_unusable_reply_is_asked_for_again(do, text, bad):
    await do("Make area multiply.", {"shapes.py": SHAPES}, bad, area("width * height"))
    assert text("shapes.py") == FIXED


async def test_a_model_that_changes_nothing_is_not_called_done(do, text, model):
    model.otherwise = area("width + height")
    end = await do("Make area multiply.", {"shapes.py": SHAPES})
    assert (end.reason, text("shapes.py")) == ("stuck", SHAPES)


async def test_a_failing_test_is_traced_and_wrong_fixes_are_undone(do, text, model):
    files = {"shapes.py": SHAPES, "test_shapes.py": TEST}
    end = await do("The tests fail.", files, area("width - height"), "\n    return width * height")
    assert (end.reason, text("shapes.py"), text("test_shapes.py")) == ("completed", FIXED, TEST)
    assert "7 != 12" in model.requests[0]["messages"][1]["content"]


async def test_files_are_put_back_when_the_check_never_passes(do, text, model, workspace):
    model.otherwise = area("width - height")
    end = await do("Make area subtract.", {"shapes.py": SHAPES}, verify="false")
    assert (end.reason, text("shapes.py")) == ("verify_failed", SHAPES)
    end = await do("Create other.py with an area function.", {}, verify="false")
    assert (end.reason, (workspace / "other.py").exists()) == ("verify_failed", False)


async def test_a_denied_edit_stops_the_work_and_undoes_the_rest(do, text):
    files = {"shapes.py": SHAPES, "test_shapes.py": TEST}
    end = await do("Rename area to size.", files, permissions={"deny": ["Edit(test_shapes.py)"]})
    assert (end.reason, text("shapes.py"), text("test_shapes.py")) == ("blocked", SHAPES, TEST)


async def test_a_denied_file_never_reaches_the_model(do, model):
    files = {"keys.txt": "token = canary-value\n"}
    await do("What is the token in keys.txt?", files, permissions={"deny": ["Read(keys.txt)"]})
    assert b"canary" not in b"".join(model.raw_requests)


async def test_an_example_in_the_request_is_tried(do, text, model):
    wrong, right = (f"\ndef twice(n):\n    return n {op} 2\n```" for op in "+*")
    await do("Create m.py with twice(n). twice(5) returns 10.", {}, wrong, right)
    assert text("m.py") == "def twice(n):\n    return n * 2\n"
    assert "not 7" in model.requests[1]["messages"][1]["content"]


async def test_a_new_function_gets_its_import_and_displaces_nothing(do, text):
    circle = "def circle(r):\n    return math.pi * r * r\n"
    await do(
        "Add a function circle(r) to shapes.py.",
        {"shapes.py": SHAPES},
        circle.removeprefix("def circle") + area(0),
    )
    assert (
        text("shapes.py") == SHAPES.replace("\nSIDES", "\nimport math\n\nSIDES") + f"\n\n{circle}"
    )


async def test_a_rename_spares_longer_names_and_prose(do, text, model):
    files = {"shapes.py": SHAPES, "test_shapes.py": TEST, "a.md": "The area: `area(1, 2)`.\n"}
    await do("Rename the function area to size, and update its callers.", files)
    assert text("shapes.py") == SHAPES.replace("def area", "def size")
    assert text("test_shapes.py") == TEST.replace("import area", "import size").replace(
        "(area", "(size"
    )
    assert (text("a.md"), model.requests) == ("The area: `size(1, 2)`.\n", [])


async def test_a_parameter_is_renamed_in_its_own_function_alone(do, text):
    before = "def f(name):\n    return name\n\n\ndef g(name):\n    return name\n"
    await do("Rename the parameter name of g to title.", {"a.py": before})
    assert text("a.py") == "def f(name):\n    return name\n\n\ndef g(title):\n    return title\n"


async def test_imports_follow_a_renamed_file(do, text, workspace):
    await do("Rename shapes.py to figures.py.", {"shapes.py": SHAPES, "test_shapes.py": TEST})
    assert (text("figures.py"), (workspace / "shapes.py").exists()) == (SHAPES, False)
    assert text("test_shapes.py") == TEST.replace("from shapes", "from figures")


async def test_relative_paths_follow_a_file_to_another_folder(do, text):
    files = {
        "src/a.js": 'require("./b");\n',
        "src/b.js": "require('./a.js');\n",
        "main.js": 'require("./src/a");\nrequire("./other/a");\n',
    }
    await do("Move src/a.js to lib/z.js.", files)
    assert text("lib/z.js") == 'require("../src/b");\n'
    assert text("src/b.js") == "require('../lib/z.js');\n"
    assert text("main.js") == 'require("./lib/z");\nrequire("./other/a");\n'


async def test_dotted_imports_follow_a_module_to_another_package(do, text):
    main = "import app.tax\nfrom app.tax import RATE\n\nprint(app.tax.RATE)\n"
    await do("Move app/tax.py to money/tax.py.", {"app/tax.py": "RATE = 1\n", "main.py": main})
    assert text("main.py") == main.replace("app.", "money.")


@pytest.mark.real_model
def test_a_real_model_answers_from_a_file_with_no_flag_but_its_name(abhed, workspace):
    (workspace / "app.ini").write_text("[server]\nport = 7351\n")
    ran = abhed("run", "--model", real_model(), "Which port does the server use?")
    assert (ran.code, "7351" in ran.out) == (0, True), ran


@pytest.mark.real_model
def test_a_real_model_edits_a_file_and_the_log_replays(abhed, workspace, text):
    shutil.copy(Path(__file__).parents[2] / "examples/demo/grades.py", workspace)
    before = text("grades.py")
    ran = abhed("run", "--json", "--model", real_model(), "Set PASS_MARK to 65.")
    assert text("grades.py") == before.replace("= 50", "= 65"), ran.stopped
    assert abhed("replay", ran.session).code == 0


async def test_of_a_rewrite_only_the_line_that_fixes_the_test_is_kept(do, text):
    guard = "    if width < 0:\n        return 0\n    # Both"
    files = {"shapes.py": SHAPES.replace("    # Both", guard), "test_shapes.py": TEST}
    await do("The tests fail.", files, area("width * height"))
    assert text("shapes.py") == FIXED.replace("    # Both", guard)


async def test_a_change_that_uses_an_invented_field_is_not_kept(do, text, model):
    before = "class Box:\n    def size(self):\n        return 1\n"
    model.otherwise = "\ndef size(self):\n    return self.count\n```"
    end = await do("Make size() return the count.", {"a.py": before})
    assert (end.reason, text("a.py")) == ("stuck", before)


async def test_a_new_function_is_exported_as_its_file_exports_others(do, text):
    before = "function a() {}\n\nmodule.exports = { a };\n"
    await do("Add a function b() to m.js.", {"m.js": before}, "\nexport function b() {}\n```")
    assert text("m.js") == "function a() {}\n\nfunction b() {}\n\nmodule.exports = { a, b };\n"


async def test_a_greeting_is_answered(do, text):
    end = await do("hello", {"shapes.py": SHAPES}, "Hello!")
    assert (end.reason, end.answer, text("shapes.py")) == ("completed", "Hello!", SHAPES)
