import json

import httpx2
import openai
import pytest

from tests.support.command import wait_until
from tests.support.model_server import Raw, Turn, bash
from tests.support.team_server import MODEL

HELLO = [{"role": "user", "content": "Hello."}]


def client_of(server, user):
    http = httpx2.Client(trust_env=False)
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=user.token, max_retries=0, http_client=http
    )


def page(value, status=200):
    return Raw(json.dumps(value).encode(), status, {"Content-Type": "application/json"})


def test_the_official_client_chats_embeds_and_lists(server, dev, gpu):
    client, usage = client_of(server, dev), {"prompt_tokens": 70, "completion_tokens": 5}
    usage["prompt_tokens_details"] = {"cached_tokens": 35}
    assert [each.id for each in client.models.list()] == [MODEL, "gpu:embedder"]
    choice = {"index": 0, "message": {"role": "assistant", "content": "Whole."}}
    gpu.play(page({"choices": [choice], "usage": usage}), Turn("In pieces.", piece=3), bash("ls"))
    assert (
        client.chat.completions.create(model=MODEL, messages=HELLO).choices[0].message.content
        == "Whole."
    )
    (used,) = dev.ok("GET", "/v1/usage")["models"]
    assert (used["prompt"], used["cached"], used["counted"], used["output"]) == (70, 35, 70, 5)
    chunks = client.chat.completions.create(model=MODEL, messages=HELLO, stream=True, seed=7)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == "In pieces."
    assert (gpu.requests[-1]["model"], gpu.requests[-1]["seed"]) == ("scripted", 7)
    assert dev.token not in str([dict(each) for each in gpu.headers])
    options = {"stream": True, "stream_options": {"include_usage": True}}
    first, *_, last = client.chat.completions.create(model=MODEL, messages=HELLO, **options)
    assert first.choices[0].delta.tool_calls[0].function.name == "bash" and last.usage.prompt_tokens
    gpu.play(page({"data": [{"index": n, "embedding": [n, 0.5]} for n in (1, 0)]}))
    found = client.embeddings.create(model="gpu:embedder", input=["a", "b"])
    assert [each.embedding for each in found.data] == [[0, 0.5], [1, 0.5]]
    gpu.play(page({"results": [{"index": n, "relevance_score": n / 2} for n in (0, 1)]}))
    asked = {"model": "gpu:embedder", "query": "q", "documents": ["a", "b"], "top_n": 1}
    assert dev.ok("POST", "/v1/rerank", asked)["results"] == [{"index": 1, "relevance_score": 0.5}]


def test_each_tenant_has_a_cache_salt_that_no_caller_can_choose(server, dev, gpu, tenant):
    stranger = server.user("developer", tenant=server.tenant())
    dev.run()
    chat = {"model": MODEL, "messages": HELLO, "stream": True}
    server.user("developer", tenant=tenant).post("/v1/chat/completions", json=chat)
    stranger.post("/v1/chat/completions", json=chat | {"cache_salt": gpu.requests[0]["cache_salt"]})
    session, colleague, other = (each["cache_salt"] for each in gpu.requests)
    assert session == colleague != other


def test_quotas_policy_and_the_servers_errors_reach_the_client(server, dev, gpu, tenant):
    create = client_of(server, dev).chat.completions.create
    gpu.play(page({"error": {"message": "maximum context length is 8 tokens"}}, 400))
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        create(model=MODEL, messages=HELLO)
    server.change(tenant, policy=f'limits.models = ["{MODEL}"]', quotas={"user_tokens_per_day": 5})
    for model in ("gpu:embedder", "gpu:unlisted", "local:model.gguf"):
        with pytest.raises(openai.NotFoundError):
            create(model=model, messages=HELLO)
    list(create(model=MODEL, messages=HELLO, stream=True))
    with pytest.raises(openai.RateLimitError, match="quota"):
        create(model=MODEL, messages=HELLO)
    assert len(gpu.requests) == 2


def test_a_caller_cannot_make_the_models_server_fetch_an_address(dev, gpu):
    def status(url):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        chat = {"model": MODEL, "messages": [{"role": "user", "content": content}], "stream": True}
        return dev.post("/v1/chat/completions", json=chat).status_code

    assert [status(it) for it in (gpu.url, "file:///none", "data:image/png;base64,")] == [
        422,
        422,
        200,
    ]


def test_hanging_up_frees_the_gpu_and_is_still_charged(server, dev, gpu):
    gpu.play(Turn("x" * 1000, piece=1, pause=0.02))
    with client_of(server, dev).chat.completions.create(
        model=MODEL, messages=HELLO, stream=True
    ) as chunks:
        next(chunks)
    assert gpu.hung_up.wait(10)
    wait_until(lambda: dev.ok("GET", "/v1/me")["standing"]["user_tokens"])
