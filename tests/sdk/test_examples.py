import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import bash, call

EXAMPLES = Path(__file__).parents[2] / "examples" / "sdk"


@pytest.fixture
def example(workspace, model):
    def run(name, *words):
        env = os.environ | {"ABHED_MODEL": "openai:scripted", "ABHED_BASE_URL": model.url}
        argv = [sys.executable, "-W", "error::RuntimeWarning", EXAMPLES / name, *words]
        done = subprocess.run(argv, cwd=workspace, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def test_streaming_example_allows_the_edit_and_refuses_the_command(example, model, workspace):
    model.play(call("write", path="a.txt", content="hello\n"), bash("touch b.txt"), "Written.")
    out = example("stream.py", "Write a.txt")
    assert "+hello" in out and out.endswith("Written.\n[completed]\n")
    assert sorted(os.listdir(workspace)) == ["a.txt"]
    assert "Only edits are allowed here." in model.results()[1]


def test_function_example_keeps_its_tool_after_resuming(example, model):
    model.play(call("owner_of", service="billing"), "One.", call("owner_of", service="search"))
    assert example("function_tool.py") == "One.\nDone.\n"
    first, second = model.results()
    assert "payments-team" in first and "discovery-team" in second


def test_structured_example_prints_typed_findings(example, model):
    finding = {"path": "a.py", "line": 3, "severity": "high", "problem": "off by one"}
    model.play(json.dumps({"findings": [finding]}))
    assert example("structured.py") == "a.py:3: high: off by one\n"
