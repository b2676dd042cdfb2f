"""What each server is sent."""

import json

import pytest
from msgspec.structs import replace

from abhed.core.errors import SettingsError
from abhed.core.events import Action, Image, ToolSpec, Usage
from abhed.core.messages import AssistantMessage, Options, ToolMessage, UserMessage
from abhed.inference.families import family_of
from abhed.inference.servers.kinds import SERVERS, base_address
from tests.support.model_server import Raw, Turn, bash, call
from tests.support.served import READ, ask, document, refused, stream

PNG = Image("image/png", b"\x89PNG")
CALLS = tuple(Action(f"call0000{n}", "read", {"path": f"{n}.png"}) for n in (1, 2))
HISTORY = [
    UserMessage("Look."),
    AssistantMessage("", "I should read.", CALLS),
    ToolMessage("call00001", "read", "one", (PNG,)),
    ToolMessage("call00002", "read", "two"),
]


def body_of(model, messages=HISTORY, tools=(READ,), **options):
    return json.loads(model.body("Be brief.", tools, messages, Options(**options)))


@pytest.mark.parametrize("kind", ["openai", "vllm", "sglang", "trtllm", "llamacpp"])
async def test_nothing_that_the_user_did_not_set_is_sent(served, kind):
    body = body_of(await served(f"{kind}:Qwen3-32B"))
    assert set(body) == {"model", "stream", "stream_options", "tools", "messages"}
    assert [each["role"] for each in body["messages"]].count("system") == 1
    assert body["messages"][2]["content"] == ""


async def test_extra_fields_pass_through_and_no_key_comes_twice(served):
    extra = {"top_k": 20, "temperature": 0.7, "chat_template_kwargs": {"mine": 1}}
    own = {"vllm:qwen3": {"extra_body": {"top_k": 40}}}
    asked = await served("vllm:qwen3", {"extra_body": extra}, models=own, effort="none")
    assert body_of(asked)["temperature"] == 0.7
    raw = asked.body("s", [], HISTORY, Options(temperature=0.0))
    body = json.loads(raw)
    assert (raw.count(b'"temperature"'), body["temperature"], body["top_k"]) == (1, 0.0, 40)
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "mine": 1}


@pytest.mark.parametrize(
    ("name", "effort", "field", "arguments"),
    [
        ("vllm:Qwen3.8", "high", "xhigh", {"enable_thinking": True, "reasoning_effort": "xhigh"}),
        ("trtllm:Qwen3.8", "high", None, {"enable_thinking": True, "reasoning_effort": "xhigh"}),
        ("vllm:Qwen3-8B", "none", None, {"enable_thinking": False}),
        ("sglang:GLM-5.3", "medium", "high", {"reasoning_effort": "high"}),
        ("sglang:GLM-5.3", "none", "low", {"reasoning_effort": "low"}),
        ("vllm:Kimi-K3", "medium", None, {"thinking": True, "thinking_effort": "high"}),
        ("openai:gpt-oss-120b", "none", "low", None),
        ("openai:anything", "medium", "medium", None),
        ("trtllm:anything", "minimal", "low", None),
    ],
)
async def test_effort_becomes_what_the_family_accepts(served, name, effort, field, arguments):
    body = body_of(await served(name, effort=effort))
    assert (body.get("reasoning_effort"), body.get("chat_template_kwargs")) == (field, arguments)


def test_a_size_in_a_name_is_not_taken_for_a_version():
    names = ("qwen3:8b", "qwen3_8b", "gemma-4b", "Qwen/Qwen3.5-4B", "Devstral-Small", "x")
    families = ["qwen3", "qwen3", "generic", "qwen3.5", "mistral", "generic"]
    assert [family_of(name).name for name in names] == families


async def test_an_alias_gets_the_family_of_its_weights(served, model):
    model.pages["/v1/models"] = {
        "data": [{"id": "coder", "root": "/w/GLM-4.7", "owned_by": "vllm"}]
    }
    asked = await served("openai:coder", effort="none")
    assert body_of(asked)["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("name", "flags", "said"),
    [
        ("vllm:m", {"effort": "lots"}, "none, minimal"),
        ("vllm:m", {"dialect": "nope"}, "hermes"),
        ("vllm:m", {"models": {"vllm:m": {"family": "nope"}}}, "gpt-oss"),
        ("vllm:", {}, "PROVIDER:MODEL"),
        ("vllm:m", {"base_url": "gpu:8000"}, "not an address"),
        ("vllm:m", {"base_url": "http://me:pw@127.0.0.1/v1"}, "holds a password"),
    ],
)
async def test_a_wrong_setting_says_what_is_right(served, name, flags, said):
    with pytest.raises(SettingsError, match=said):
        await served(name, **flags)


@pytest.mark.parametrize(
    ("kind", "given", "base"),
    [
        ("vllm", "http://h:1", "http://h:1/v1"),
        ("openai", "https://h/api/v4/chat/completions/", "https://h/api/v4"),
        ("ollama", "http://h:1/v1/", "http://h:1"),
        ("anthropic", "https://h/gateway", "https://h/gateway/v1"),
    ],
)
def test_an_address_may_be_given_in_any_of_the_usual_ways(kind, given, base):
    assert base_address(SERVERS[kind], given) == base


async def test_reasoning_goes_back_in_the_fields_that_the_server_reads(served):
    async def fields(name, **flags):
        said = body_of(await served(name, **flags))["messages"][2]
        return {key for key, value in said.items() if value == "I should read."}

    assert await fields("openai:m") == {"reasoning", "reasoning_content"}
    assert await fields("llamacpp:m") == {"reasoning_content"}
    assert await fields("vllm:m", models={"vllm:m": {"replay_reasoning": False}}) == set()


async def test_a_template_that_takes_one_call_gets_one_in_each_turn(served):
    messages = body_of(await served("vllm:Llama-3.3-70B"))["messages"][2:]
    ids = [it.get("tool_call_id") or [each["id"] for each in it["tool_calls"]] for it in messages]
    assert ids == [["call00001"], "call00001", ["call00002"], "call00002"]


async def test_images_go_only_to_models_that_take_them(served):
    blind = body_of(await served("vllm:m"))["messages"]
    assert "image was left out" in blind[3]["content"] and "base64" not in str(blind)
    seeing = body_of(await served("vllm:m", models={"vllm:m": {"images": True}}))["messages"]
    assert seeing[3]["content"][1]["image_url"]["url"] == "data:image/png;base64,iVBORw=="
    strict = body_of(await served(models={"openai:scripted": {"images": True}}))["messages"]
    assert [each["role"] for each in strict[3:]] == ["tool", "tool", "user"]


async def test_schemas_are_simplified_and_a_refused_one_is_named(served, model):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    properties = {
        "pattern": {"type": "string", "maxLength": 65536, "pattern": "^a+$"},
        "tree": {"$ref": "#/$defs/node"},
    }
    hard = ToolSpec(
        "hard", "", {"type": "object", "properties": properties, "$defs": {"node": node}}
    )
    model.play(refused("Invalid schema at tools[1].function.parameters"))
    failure = await ask(await served("llamacpp:m"), tools=[ToolSpec("bare", "", {}), hard])
    assert [
        each["function"]["parameters"]["properties"] for each in model.requests[0]["tools"]
    ] == [
        {},
        {"pattern": {"type": "string"}, "tree": {"type": "object", "properties": {"next": {}}}},
    ]
    assert "the tool hard" in failure.message


async def test_a_schema_and_a_prefill_go_only_where_they_work(served):
    started = [UserMessage("Write."), AssistantMessage("def ")]
    vllm, other = [
        body_of(await served(name), started, (), schema={"type": "object"}, stop=("```",))
        for name in ("vllm:m", "trtllm:m")
    ]
    assert vllm["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert (vllm["continue_final_message"], vllm["add_generation_prompt"]) == (True, False)
    assert set(other) == {"model", "stream", "stream_options", "messages"}
    assert [each["messages"][-1]["content"] for each in (vllm, other)] == ["def ", "Write."]


@pytest.mark.parametrize(
    ("mode", "script"),
    [
        (
            "text",
            [
                '<tool_call>\n{"name": "bash", "arguments": {"command": "seq 42"}}\n</tool_call>',
                "Done.",
            ],
        ),
        (
            "guided",
            ['{"name": "bash", "arguments": {"command": "seq 42"}}', '{"answer": "Done."}'],
        ),
    ],
)
def test_a_task_runs_without_native_calls(abhed, model, mode, script):
    model.play(*script)
    assert abhed.run("--tool-calls", mode, "Multiply.").stopped["answer"] == "Done."
    first, second = model.requests
    assert "tools" not in second and ("response_format" in second) == (mode == "guided")
    assert second["messages"][: len(first["messages"])] == first["messages"]
    assert (second["messages"][-1]["role"], "41" in second["messages"][-1]["content"]) == (
        "user",
        True,
    )


def test_a_server_that_refuses_tools_gets_them_as_text(abhed, model):
    model.play(refused('"auto" tool choice requires --enable-auto-tool-choice'), "Done.")
    ran = abhed.run("Hello")
    assert (ran.code, ["tools" in each for each in model.requests]) == (0, [True, False])
    assert any("--enable-auto-tool-choice" in note["text"] for note in ran.events("note"))
    assert abhed("replay", ran.session).code == 0


def test_a_mode_that_the_user_named_is_not_changed(abhed, model):
    model.play(refused("m does not support tools"))
    assert abhed.run("--tool-calls", "native", "Hello").stopped["reason"] == "model_error"


def test_refused_reasoning_does_not_fail_every_later_request(abhed, model):
    thinking = Turn(calls=bash("true").calls, reasoning="Hm.")
    model.play(thinking, refused("messages.2: property 'reasoning_content' is unsupported"))
    assert abhed.run("Hello").code == 0
    assert ["Hm." in str(each) for each in model.requests] == [False, True, False]


def test_a_refused_image_does_not_fail_every_later_request(abhed, model, home, workspace):
    (home / "config.toml").write_text('[models."openai:scripted"]\nimages = true\n')
    (workspace / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))
    model.play(call("read", path="a.png"), refused("cannot identify image file"))
    assert abhed.run("Look").code == 0
    assert ["base64" in str(each) for each in model.requests] == [False, True, False]


async def test_ollama_round_trip(served, model):
    calls = [{"function": {"name": "read", "arguments": {"path": it}}} for it in "ab"]
    events = [
        {"message": {"thinking": "Hm."}},
        {"message": {"tool_calls": calls}},
        {"done": True, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 4},
    ]
    shown = document({"capabilities": ["tools", "vision", "thinking"]})
    model.play(shown, Raw("\n".join(map(json.dumps, events)).encode()), document({"error": "oom"}))
    asked = await served("ollama:qwen3:8b", effort="none")
    done = await ask(asked, *HISTORY, tools=[READ])
    assert (done.reply.reasoning, done.reply.usage) == ("Hm.", Usage(30, None, 4))
    assert [action.arguments["path"] for action in done.actions] == ["a", "b"]
    sent = model.requests[-1]
    assert (sent["think"], sent["messages"][2]["thinking"]) == (False, "I should read.")
    assert sent["messages"][2]["tool_calls"][0]["function"]["arguments"] == {"path": "1.png"}
    assert (sent["messages"][3]["tool_name"], sent["messages"][3]["images"]) == (
        "read",
        ["iVBORw=="],
    )
    assert "oom" in (await ask(asked)).message


async def test_messages_round_trip(served, model, monkeypatch):
    def piece(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 1}
    block = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    model.play(
        stream(
            {"type": "message_start", "message": {"usage": usage}},
            piece(0, thinking="Hm."),
            {"type": "ping"},
            {"type": "content_block_start", "index": 1, "content_block": block},
            piece(1, partial_json='{"path"'),
            piece(1, partial_json=': "a"}'),
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use"},
                "usage": {"output_tokens": 7},
            },
        ),
        stream({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    )
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key-1234")
    asked = await served("anthropic:m", context_window=8000)
    done = await ask(asked, *HISTORY[:2], replace(HISTORY[2], images=()), HISTORY[3], tools=[READ])
    assert (done.reply.usage, done.actions[0].arguments) == (Usage(95, 90, 7), {"path": "a"})
    sent = model.requests[0]
    assert [[block["type"] for block in each["content"]] for each in sent["messages"]] == [
        ["text"],
        ["thinking", "tool_use", "tool_use"],
        ["tool_result", "tool_result"],
    ]
    assert (sent["system"][0]["text"], sent["max_tokens"]) == ("Be brief.", 2000)
    assert model.headers[0]["x-api-key"] == "test-key-1234"
    assert (await ask(asked)).kind == "transient"
