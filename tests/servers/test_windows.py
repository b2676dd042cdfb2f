"""Where the window comes from, and what happens at its edge."""

import json

import pytest

from abhed.core.messages import AssistantMessage
from abhed.inference.servers.failures import failure_of
from tests.support.model_server import Turn
from tests.support.served import ask, delta, document, stream


@pytest.mark.parametrize(
    ("name", "card", "given", "window", "source"),
    [
        ("vllm:m", {"max_model_len": 32768}, None, 32768, "max_model_len"),
        ("openai:m", {"meta": {"n_ctx": 4096, "n_ctx_train": 262144}}, None, 4096, "n_ctx"),
        ("llamacpp:m", {"meta": {"n_ctx_train": 262144}}, None, None, "unknown"),
        ("sglang:m", {"max_model_len": 32768}, 262144, 32768, "max_model_len"),
        ("sglang:m", {"max_model_len": 32768}, 8000, 8000, "setting"),
        ("trtllm:m", {"max_model_len": "lots", "meta": 3}, None, None, "unknown"),
    ],
)
async def test_the_window_is_the_live_one(served, model, name, card, given, window, source):
    model.pages["/v1/models"] = {"data": [{"id": "other", "max_model_len": 7}, {"id": "m"} | card]}
    profile = (await served(name, **({"context_window": given} if given else {}))).profile
    assert (profile.window, source in profile.window_source) == (window, True)
    assert model.requests == []


@pytest.mark.parametrize("name", ["llamacpp:m", "openai:m"])
async def test_a_template_that_drops_tools_is_not_sent_any(served, model, name):
    model.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": "llamacpp"}]}
    model.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 8192},
        "total_slots": 2,
        "chat_template_caps": {"supports_tools": False},
    }
    asked = await served(name)
    assert (asked.profile.window, asked.profile.tool_calls) == (8192, "text")
    assert asked.served.replicas.endpoints[0].slots.count == 2


@pytest.mark.parametrize(
    ("status", "error", "window"),
    [
        (400, "This model's maximum context length is 4096 tokens. You sent 5000 (4990, 10)", 4096),
        (400, "The prompt (length 9000) is longer than the maximum model length of 8192.", 8192),
        (
            400,
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            8192,
        ),
        (
            400,
            "max_completion_tokens is too large: 9000. It supports at most 8000 completion tokens",
            8000,
        ),
        (400, "The prompt length (9000) should not exceed max_num_tokens (2048)", 2048),
        (400, {"type": "exceed_context_size_error", "message": "no", "n_ctx": 512}, 512),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200000),
        (400, "the input length exceeds the context length", None),
        (422, "Request of 40,123 tokens does not fit in 32,768", 32768),
        (200, {"code": "context_length_exceeded", "message": "shorten it"}, None),
        (413, "Request Entity Too Large", None),
    ],
)
def test_each_wording_of_an_overflow_is_recognised(status, error, window):
    failure = failure_of(status, json.dumps({"error": error}).encode())
    assert (failure.kind, failure.window) == ("overflow", window)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, "Too many tokens, please wait"),
        (500, "context deadline exceeded"),
        (400, "temperature must not be greater than 2"),
        (400, "max_tokens must be at least 1"),
    ],
)
def test_other_limits_are_not_overflows(status, error):
    assert failure_of(status, json.dumps({"error": error}).encode()).kind != "overflow"


def _counting(tokens):
    return stream(delta("stop", content="Sure."), {"usage": {"prompt_tokens": tokens}})


def test_a_prompt_that_was_silently_cut_stops_the_run_with_the_fix(abhed, model):
    model.otherwise = _counting(2048)
    stopped = abhed.run("Sum these: " + "some words here " * 2500).stopped
    assert stopped["reason"] == "model_error"
    assert all(each in stopped["detail"] for each in ("truncated", "2,048", "ollama:scripted"))
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "messages",
    [
        ["=" * 80_000 + " " * 80_000],
        ["Hi.", AssistantMessage("Hello.", reasoning="dropped by the template " * 9000), "More."],
    ],
)
async def test_a_prompt_that_only_looks_long_is_not_called_cut(served, model, messages):
    model.play(_counting(2048))
    assert (await ask(await served(), *messages)).reply.text == "Sure."


def test_an_output_limit_from_the_settings_is_fitted_to_the_window(abhed, model, home):
    (home / "config.toml").write_text("[providers.openai.extra_body]\nmax_tokens = 32000\n")
    model.play(Turn("Done."))
    assert abhed.run("--context-window", 16384, "Hello").code == 0
    assert 8000 < model.requests[0]["max_tokens"] < 16384 - len(model.raw_requests[0]) // 4
    assert model.raw_requests[0].count(b'"max_tokens"') == 1


@pytest.mark.parametrize(
    ("parameters", "given", "window"),
    [("", None, 32768), ("num_ctx  16384", None, 16384), ("", 65536, 65536), ("", 10**6, 131072)],
)
async def test_ollama_is_told_its_window_and_not_to_cut(served, model, parameters, given, window):
    shown = {"parameters": parameters, "model_info": {"qwen3.context_length": 131072}}
    model.play(document(shown), document({"message": {"content": "Hi."}, "done": True}))
    extra = {"extra_body": {"options": {"top_k": 5}}}
    asked = await served("ollama:m:8b", extra, **({"context_window": given} if given else {}))
    await ask(asked, max_tokens=9)
    sent = model.requests[-1]
    assert sent["options"] == {"top_k": 5, "num_ctx": window, "num_predict": 9}
    assert (sent["model"], sent["truncate"], sent["shift"]) == ("m:8b", False, False)
