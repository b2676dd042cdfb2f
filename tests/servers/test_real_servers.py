"""The probe and a real task, on real servers and a real model."""

import json
from pathlib import Path

import pytest

from abhed.core.events import Action
from abhed.core.messages import AssistantMessage, Completion, ToolMessage
from abhed.inference.vectors import embed
from tests.support.real_model import real_gguf, real_weights
from tests.support.real_servers import WINDOW, llama_server, ollama, transformers_serve
from tests.support.served import READ, ask, router_for

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "server").mkdir()
    return tmp_path / "server"


@pytest.fixture
def probe_and_work(abhed, workspace, home):
    """Add the model, have it edit a file, and return the probe's checks as `status: detail`."""

    def run(name, url, *flags):
        provider = name.partition(":")[0]
        greedy = "options.temperature" if provider == "ollama" else "temperature"
        (home / "config.toml").write_text(f"providers.{provider}.extra_body.{greedy} = 0\n")
        added = abhed("models", "add", name, "--base-url", url, "--json", "--timeout", 300, *flags)
        assert added.code == 0, added.err
        report = json.loads(added.out)
        assert report["profile"]["strategy"] == "direct", report
        (workspace / "limits.py").write_text("RETRIES = 3\nTIMEOUT = 30\n")
        ran = abhed("run", "--json", "Set TIMEOUT to 45.")
        assert (workspace / "limits.py").read_text() == "RETRIES = 3\nTIMEOUT = 45\n", ran.stopped
        assert (ran.code, abhed("replay", ran.session).code, abhed("doctor").code) == (0, 0, 0)
        return {each["name"]: f"{each['status']}: {each['detail']}" for each in report["checks"]}

    return run


@pytest.mark.parametrize("provider", ["llamacpp", "anthropic"])
def test_llama_server(probe_and_work, folder, provider):
    with llama_server(real_gguf(), folder) as url:
        checks = probe_and_work(f"{provider}:smol", url)
    assert checks["native"] == "fail: the server silently drops the tools"
    assert "ignores tool_choice" in checks["tool_choice"]
    assert checks["cache"].startswith("pass") and "tokens cached" in checks["cache"]
    assert checks["truncation"].startswith("pass") and f"{WINDOW:,}" in checks["truncation"]
    assert checks["schemas"].startswith("pass" if provider == "llamacpp" else "fail")


async def test_llama_server_streams_native_calls_and_takes_them_back(workspace, folder):
    template = Path(__file__).parent / "samples/tools.jinja"
    read = Action("a1b2c3d4e", "read", {"path": "a.txt"})
    history = [
        *("Read a.txt.", AssistantMessage("", calls=(read,)), ToolMessage(read.call, "read", "1")),
        *(AssistantMessage("It says 1."), "Read b.txt."),
    ]
    with llama_server(real_gguf(), folder, "--chat-template-file", template) as url:
        for name, choice in (("llamacpp:m", "required"), ("anthropic:m", {"type": "any"})):
            forced = {"extra_body": {"tool_choice": choice, "temperature": 0}}
            async with router_for(workspace, name, url, forced) as router:
                model = await router.model()
                done = await ask(model, *history, tools=[READ], max_tokens=60)
                assert [each.arguments for each in done.actions] == [{"path": "b.txt"}], done
                assert model.seen.recovered is None
                if model.profile.schemas:
                    shape = {"type": "string", "enum": ["only this"]}
                    done = await ask(model, *history, tools=[READ], schema=shape, max_tokens=20)
                    assert isinstance(done, Completion), done
                    assert done.reply.text.strip() == '"only this"'


async def test_llama_server_embeds(workspace, folder):
    with llama_server(real_gguf(), folder, "--embeddings", "--pooling", "mean") as url:
        async with router_for(workspace, "llamacpp:m", url) as router:
            one, other, again = await embed(await router.served("llamacpp:m"), ["a b", "c", "a b"])
    assert one == pytest.approx(again, abs=1e-3) and one != pytest.approx(other, abs=1e-3)


def test_ollama(probe_and_work, folder):
    with ollama(real_gguf(), folder) as url:
        checks = probe_and_work("ollama:smol", url)
    assert "does not support tools" in checks["native"]
    assert "no count of cached tokens" in checks["cache"]
    assert checks["schemas"].startswith("pass") and checks["truncation"].startswith("pass")


def test_ollama_behind_its_compatible_route_is_caught_truncating(probe_and_work, folder):
    with ollama(real_gguf(), folder) as url:
        checks = probe_and_work("openai:smol", url, "--context-window", WINDOW)
    assert checks["truncation"].startswith("fail") and "under HTTP 200" in checks["truncation"]


def test_transformers_serve(probe_and_work, folder):
    weights = real_weights()
    with transformers_serve(weights, folder) as url:
        checks = probe_and_work(f"openai:{weights}", url, "--timeout", 60)
    assert "cannot continue" in checks["prefill"]
    assert "ignores the schema" in checks["schemas"]
    assert "ignores tool_choice" in checks["tool_choice"]
