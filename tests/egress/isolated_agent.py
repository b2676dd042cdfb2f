import socket
from contextlib import suppress

import pytest

from tests.support.isolated import Leaks, assert_isolated
from tests.support.model_server import call

assert_isolated()


@pytest.fixture
def set_up(egress, home):
    lines = "".join(f'{key} = "{value}"\n' for key, value in egress.settings().items())
    (home / "config.toml").write_text(f"[broker]\n{lines}search = true\n")
    egress.public.seen.clear()
    egress.private.seen.clear()


def test_the_watch_for_leaks_sees_them():
    with Leaks() as leaks, suppress(OSError):
        socket.create_connection(("203.0.113.1", 80))
    assert leaks.found == ["OutNoRoutes"]
    with Leaks() as leaks, suppress(OSError):
        socket.getaddrinfo("nowhere.example.net", 80, socket.AF_INET)
    assert any("nowhere" in each for each in leaks.found)


def test_with_only_a_model_set_nothing_else_is_contacted_or_offered(abhed, model):
    model.play(call("bash", command="echo hi"), call("grep", pattern="x"), "Done.")
    with Leaks() as leaks:
        assert abhed.run("Do it.").code == 0
    assert leaks.found == []
    assert "fetch" not in [tool["function"]["name"] for tool in model.requests[0]["tools"]]


def test_broker_calls_ask_first(abhed, model, egress, set_up):
    model.play(call("fetch", url=f"{egress.docs}/guide"), call("web_search", query="x"), "Done.")
    assert abhed.run("Do it.").stopped["reason"] == "blocked"
    assert egress.public.seen == egress.private.seen == []


async def test_results_are_untrusted_and_long_pages_come_in_parts(opened, model, egress, set_up):
    long = f"{egress.docs}/guide?size=150000"
    model.play(
        call("fetch", url=long),
        call("fetch", url=long, offset=149990),
        call("web_search", query="tls"),
        "Done.",
    )
    allow = ["Fetch(docs.example.org)", "Tool(web_search)"]
    async with opened(permissions={"allow": allow}) as session:
        await session.run("Do it.")
        entries = await session.parts.store.read(session.id)
    first, last, found = model.results()
    assert "offset=" in first and "xEND" not in first and "xEND" in last
    assert "https://docs.example.org/" in found
    origins = [entry.envelope.provenance for entry in entries]
    untrusted = [each.source for each in origins if each.trust == "untrusted"]
    assert untrusted == ["fetch", "fetch", "web_search"]


@pytest.mark.parametrize("denied", [False, True])
async def test_a_redirect_to_another_host_passes_policy(play, egress, set_up, denied):
    rules = {"allow": ["Fetch(*.example.org)"], "deny": ["Fetch(other.example.org)"] * denied}
    url = f"{egress.docs}/guide?to={egress.other}/guide"
    (result,) = await play(call("fetch", url=url), "Done.", permissions=rules)
    assert ("On other.example.org" in result) is not denied
    assert len(egress.public.seen) == 2 - denied


async def test_the_workers_own_secrets_do_not_leave(play, egress, set_up, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "canary-of-the-worker")
    urls = (f"{egress.docs}/guide?q={start}anary-of-the-worker" for start in ("c", "%63"))
    results = await play(*(call("fetch", url=url) for url in urls), "Done.", mode="bypass")
    assert all("holds a secret" in result for result in results)
    assert egress.public.seen == []


@pytest.mark.parametrize(
    ("tier", "code", "words"),
    [("process", 0, "no route"), ("landlock", 0, "refuses"), ("none", 1, "machine's network")],
)
def test_the_doctor_lists_every_endpoint_and_contacts_none(abhed, home, tier, code, words):
    (home / "config.toml").write_text(f"""
        model = "vllm:coder"
        providers.vllm = {{base_url = "https://gpu.test/v1", replicas = ["https://gpu2.test/v1"]}}
        roles.summary.model = "ollama:small"
        task_classes.review.model = "local:owner/repo"
        sandbox.tier = "{tier}"
        broker.url = "https://egress.test:8443"
        permissions.allow = ["Connect(db.test:5432)"]
        retrieval.opensearch = "https://a:CANARY@os.test"
        retrieval.postgres = "host=pg.test password=CANARY"
        mcp.tickets.url = "https://tickets.test/mcp?key=CANARY"
        mcp.wiki = {{command = "wiki", network = ["wiki.test:443"]}}
    """)
    with Leaks() as leaks:
        ran = abhed("doctor", "--airgap")
    assert (ran.code, leaks.found) == (code, []), ran
    for host in ("gpu", "gpu2", "egress", "db", "os", "pg", "tickets", "wiki"):
        assert f"{host}.test" in ran.out
    assert ":11434" in ran.out and "huggingface.co" in ran.out and words in ran.out
    assert "CANARY" not in ran.out
