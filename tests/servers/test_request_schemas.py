"""Requests against the request types of vLLM and SGLang themselves."""

import json
import subprocess
from itertools import product

import pytest

from abhed.core.events import Action, Image
from abhed.core.messages import AssistantMessage, Options, ToolMessage, UserMessage
from abhed.inference.families import EFFORTS, FAMILIES
from tests.support.model_server import Turn, bash
from tests.support.real_servers import INSTALLED
from tests.support.served import READ

PNG = Image("image/png", b"\x89PNG")
HISTORY = [
    UserMessage("Look.", (PNG,)),
    AssistantMessage("", "Hm.", (Action("call00001", "read", {"path": "a.png"}),)),
    ToolMessage("call00001", "read", "An image.", (PNG,)),
]
LIMITS = Options(max_tokens=9, stop=("```",), temperature=0.0, schema={"type": "object"})


@pytest.mark.skipif(not (INSTALLED / "schemas").exists(), reason="sh scripts/servers.sh schemas")
@pytest.mark.parametrize("kind", ["vllm", "sglang"])
async def test_every_form_of_request_is_valid(served, abhed, model, kind):
    model.play(Turn(calls=bash("true").calls, reasoning="Hm."))
    assert abhed("run", "--model", f"{kind}:m", "--base-url", model.url, "Go.").code == 0
    bodies, base = [*model.raw_requests], (await served(f"{kind}:m")).but(images=True)
    for family, effort in product(FAMILIES, EFFORTS):
        bodies.append(
            base.but(family=family.name, effort=effort).body("s", [READ], HISTORY, LIMITS)
        )
    for mode, options in product(("native", "text", "guided"), (Options(), LIMITS)):
        bodies.append(base.but(tool_calls=mode).body("s", [READ], HISTORY, options))
    bodies.append(base.body("s", [], [UserMessage("Write."), AssistantMessage("def ")], LIMITS))
    wrong = [b'{"model":"m","messages":[],"guided_jsn":1}', b'{"model":"m","messages":7}']
    done = subprocess.run(
        [INSTALLED / "transformers/bin/python", "-m", "tests.support.validate_requests", kind],
        input=b"\n".join(bodies + wrong),
        cwd=INSTALLED.parents[1],
        env={"PYTHONPATH": str(INSTALLED / "schemas"), "VLLM_NO_USAGE_STATS": "1"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    problems = json.loads(done.stdout.splitlines()[-1])
    assert problems[: len(bodies)] == [None] * len(bodies)
    assert all(problems[len(bodies) :])
