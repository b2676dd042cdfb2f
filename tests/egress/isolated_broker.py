import base64
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import trustme

from abhed.core.errors import LogError, ToolError
from abhed.core.secrets import Secrets
from abhed.core.settings.broker import BrokerSettings
from abhed.egress.audit import Audit
from abhed.egress.client import ask
from abhed.egress.protocol import FETCH, SEARCH, Fetch, Hits, Page, Refusal, Search
from tests.support.isolated import PUBLIC, Leaks, assert_isolated

assert_isolated()


@pytest.fixture
def fetch(egress):
    egress.public.seen.clear()
    egress.private.seen.clear()

    def call(url, client="worker", tenant="local", **fields):
        settings = BrokerSettings(**egress.settings(client))
        return ask(settings, Secrets(), FETCH, Fetch(url, tenant=tenant, **fields), Page)

    return call


async def refused(call, words):
    with pytest.raises(Refusal, match=words):
        await call


async def test_a_page_comes_as_text_and_is_stored_whole(egress, fetch):
    page = await fetch(f"{egress.docs}/guide/a", reference="session/call")
    assert page.text == f"# Guide\n\nOn docs.example.org:{egress.public.port}"
    request, response = egress.command("broker", "log", "--json").events()[-2:]
    assert (request["text"], request["actor"]) == (f"GET {egress.docs}/guide/a", "worker")
    assert (response["data"]["address"], response["data"]["reference"]) == (PUBLIC, "session/call")
    assert "<script>code()" in egress.command("broker", "body", response["data"]["body"]).out
    assert egress.command("broker", "verify").code == 0


async def test_what_is_not_listed_is_not_even_looked_up(egress, fetch):
    with Leaks() as leaks:
        await refused(fetch("https://nowhere.example.net/guide"), "allowlist")
        await refused(fetch(f"{egress.docs}/admin"), "allowlist")
        await refused(fetch(f"{egress.docs}/guide", method="POST", body="x"), "allowlist")
        await refused(fetch(f"{egress.docs}/guide", "idle"), "allowlist")
    assert leaks.found == egress.public.seen == []
    assert (await fetch(f"{egress.docs}/echo", method="POST", body="sent")).text == "sent"


async def test_each_redirect_is_judged_again(egress, fetch):
    assert (await fetch(f"{egress.docs}/guide?to=/guide/b")).url == f"{egress.docs}/guide/b"
    await refused(fetch(f"{egress.docs}/guide?to=/admin"), "redirects.*allowlist")
    await refused(fetch(f"{egress.docs}/guide?to=file:///x"), "cannot be fetched")
    await refused(fetch(f"{egress.docs}/guide/loop"), "more than 10")
    page = await fetch(f"{egress.docs}/guide?to={egress.other}/guide")
    assert (page.moved, page.text) == (f"{egress.other}/guide", "")
    assert not any(line.startswith("GET /admin") for line, _ in egress.public.seen)


async def test_a_private_address_needs_its_range_listed_and_the_rate_holds(egress, fetch):
    await refused(fetch(egress.wiki), "private address")
    await refused(fetch(egress.wiki.replace("wiki", "mixed")), "private address")
    assert egress.private.seen == []
    assert [(await fetch(egress.wiki, "inner")).status for _ in range(2)] == [200, 200]
    await refused(fetch(egress.wiki, "inner"), "2 requests a minute")
    assert len(egress.private.seen) == 2


async def test_sizes_are_limited(egress, fetch):
    await refused(fetch(f"{egress.docs}/guide?size=300000"), "200,000 bytes")
    await refused(fetch(f"{egress.docs}/guide?{'q' * 9000}"), "8,192 bytes")
    await refused(fetch(f"{egress.docs}/guide/packed"), "compressed")


async def test_a_known_secret_neither_leaves_nor_reaches_the_log(egress, fetch):
    secret = "canary-of-the-broker"
    forms = (secret, secret.replace("c", "%63"), base64.b64encode(secret.encode()).decode())
    for form in forms:
        await refused(fetch(f"{egress.docs}/guide?q={form}"), "secret")
    await refused(fetch(f"{egress.docs}/echo", method="POST", body=secret), "secret")
    assert egress.public.seen == []
    stored = (path for path in (egress.folder / "state").rglob("*") if path.is_file())
    assert not any(secret.encode() in path.read_bytes() for path in stored)


async def test_a_worker_needs_the_cas_certificate_and_its_own_tenant(egress, fetch):
    stranger = trustme.CA().issue_cert("worker", common_name="worker")
    stranger.private_key_and_cert_chain_pem.write_to_path(egress.folder / "stranger.pem")
    with pytest.raises(ToolError, match="reached directly, did not answer"):
        await fetch(f"{egress.docs}/guide", "stranger")
    await refused(fetch(f"{egress.docs}/guide", "idle", "team"), "act for that tenant")
    await refused(fetch(f"{egress.docs}/guide", "idle", "../x"), "act for that tenant")
    assert egress.public.seen == []


async def test_an_origins_certificate_must_bear_the_name_that_was_asked_for(egress, fetch):
    url = f"https://third.example.org:{egress.public.port}/guide"
    await refused(fetch(url), "CERTIFICATE_VERIFY_FAILED")


async def test_proxy_variables_are_skipped_for_no_proxy_and_named_in_errors(
    egress, fetch, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    with pytest.raises(ToolError, match=r"through the proxy 127\.0\.0\.1"):
        await fetch(f"{egress.docs}/guide")
    monkeypatch.setenv("NO_PROXY", ".test")
    assert (await fetch(f"{egress.docs}/guide")).status == 200


async def test_search_is_for_the_tenants_that_have_it(egress):
    def search(client):
        asked = Search("!!g tls & more", tenant="local")
        return ask(BrokerSettings(**egress.settings(client)), Secrets(), SEARCH, asked, Hits)

    assert (await search("worker")).results[0].title == "g tls & more"
    await refused(search("idle"), "no search")


async def test_an_answer_that_cannot_be_stored_is_not_passed_on(egress, fetch):
    bodies = egress.folder / "state/team/artifacts"
    kept = bodies.rename(bodies.with_name("kept"))
    bodies.touch()
    try:
        await refused(fetch(f"{egress.docs}/guide?size=7"), "audit log")
    finally:
        bodies.unlink()
        kept.rename(bodies)


@pytest.mark.parametrize("damage", ["record", "tail", "body", "volume"])
async def test_a_change_to_the_audit_log_shows(tmp_path, damage):
    state = Path(shutil.copytree(Path(__file__).parent / "samples/audit-1", tmp_path / "state"))
    assert await Audit(state, "team").verify() == 4
    if damage == "body":
        next(state.glob("team/artifacts/*/*")).write_text("other")
    elif damage == "volume":
        for path in state.glob("team/*/000001*"):
            path.unlink()
    else:
        change = "DELETE FROM events" if damage == "tail" else "UPDATE events SET payload = x'30'"
        with closing(sqlite3.connect(state / "team/logs/000002.sqlite")) as database, database:
            triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
            for (name,) in database.execute(triggers).fetchall():
                database.execute(f"DROP TRIGGER {name}")
            database.execute(f"{change} WHERE seq = 2")
    with pytest.raises(LogError):
        await Audit(state, "team").verify()
