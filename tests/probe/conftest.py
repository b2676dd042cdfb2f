"""A stand-in that does the probe's tasks by rule, on a server whose faults can be switched on."""

import json
import re

import pytest

from abhed.evals.probe.run import probe
from tests.support.model_server import Raw, Turn, chunks, sse
from tests.support.served import refused, router_for


class StandIn:
    def __init__(self, server):
        self.server, self.faults, self.window, self.cached = server, set(), 6000, []

    def __call__(self, body):
        faults, tools = self.faults, body.get("tools")
        if tools and "refuses tools" in faults:
            return refused('"auto" tool choice requires --enable-auto-tool-choice')
        if "hangs" in faults or (tools and "hangs on tools" in faults):
            return Raw(iter(lambda: self.server.closing.wait(0.02) or b": ping\n\n", True))
        if "base64" in str(body):
            return refused("This model takes no images.")
        shown = [None if "drops tools" in faults else tools, body["messages"]]
        words = re.findall(r"\w+", json.dumps(shown).replace("\\n", " NL "))
        if "drifts" in faults:
            words.insert(0, str(len(body["messages"])))
        if len(words) > self.window and "truncates" not in faults:
            return refused(f"This model's maximum context length is {self.window} tokens.")
        pairs = enumerate(zip(words, self.cached, strict=False))
        same = next((n for n, (a, b) in pairs if a != b), min(len(words), len(self.cached)))
        self.cached = words
        usage = {
            "prompt_tokens": min(len(words), self.window),
            "prompt_tokens_details": {"cached_tokens": 0 if "no cache" in faults else same},
        }
        turn = self._turn(body, native=bool(shown[0]))
        if "leaks" in faults:
            turn.text = f"Let me see.</think>{turn.text}"
        return Raw(b"".join([*chunks(turn, body)][:-2]) + sse({"usage": usage}) + sse("[DONE]"))

    def _turn(self, body, native):
        form = body.get("response_format", {}).get("json_schema", {}).get("schema")
        form = None if "ignores schemas" in self.faults else form
        if form and "required" in form:
            return Turn(json.dumps({form["required"][0]: "yes"}))
        said = [each["content"] for each in body["messages"][1:] if each["role"] != "assistant"]
        move = self._move(*said)
        if "loops" in self.faults and "port.txt" not in said[0] and not isinstance(move, str):
            move = ("read", {"path": "app.py"})
        if body.get("tool_choice") == "required" and native:
            move = ("read", {"path": "a"})
        if isinstance(move, str):
            return Turn(json.dumps({"answer": move}) if form else move)
        if native and "no parser" not in self.faults:
            return Turn(calls=[move])
        written = json.dumps({"name": move[0], "arguments": move[1]})
        if native or "<tools>" in body["messages"][0]["content"]:
            return Turn(written if form else f"<tool_call>\n{written}\n</tool_call>")
        return Turn("I have no tools.")

    def _move(self, task, *results):
        last = results[-1] if results else ""
        number = re.search(r"\b\d{5}\b", last)
        if "Edited" in last:
            return "Done."
        if task.startswith("Read the file"):
            return number[0] if number else ("read", {"path": "port.txt"})
        if task.startswith("What number"):
            module = re.search(r"from (\w+) import", last or "from app import")
            return ("read", {"path": f"{module[1]}.py"}) if module else str(number and number[0])
        if task.startswith("Give b.ini"):
            change = number and {"path": "b.ini", "old": "= 80", "new": f"= {number[0]}"}
            return ("edit", change) if change else ("read", {"path": "a.ini"})
        if task.startswith("f.txt"):
            old, new = re.findall(r"```\n(.*?)```", task, re.DOTALL)
            new = new.replace("\t", "  ") if "alters values" in self.faults else new
            return "edit", {"path": "f.txt", "old": old, "new": new}
        if "codes?" in task:
            reach = 60_000 if "forgets" in self.faults else len(task)
            return " ".join(re.findall(r"code is (\d+)", task[-reach:])) or "No idea."
        return "I can't help with that." if "refuses work" in self.faults else "43"


@pytest.fixture
def stand_in(model):
    model.otherwise = StandIn(model)
    model.pages["/v1/models"] = {"data": [{"id": "scripted", "owned_by": "vllm"}]}
    return model.otherwise


@pytest.fixture
def probed(workspace, model, stand_in):
    """`await probed("drops tools")` gives the report, and its checks by name."""

    async def run(*faults, **options):
        stand_in.faults = set(faults)
        async with router_for(workspace, "openai:scripted", model.url) as router:
            report = await probe(router, "openai:scripted", **options)
        return report, {check.name: check for check in report.checks}

    return run
