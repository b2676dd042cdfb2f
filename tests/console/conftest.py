"""Every test goes through a proxy, under a path prefix, and fails if a page reaches elsewhere."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import Proxy, chromium, signed_in
from tests.support.identity_providers import Oidc
from tests.support.model_server import ModelServer
from tests.support.programs import require
from tests.support.team_server import TeamServer, free_port

AXE = Path(__file__).parents[2] / "console/node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(it => ["serious", "critical"].includes(it.impact))
    .flatMap(it => it.nodes.map(node => `${it.id}: ${node.html} ${node.failureSummary}`))"""
_TOO_WIDE = """[...document.querySelectorAll("html, main, .scroller, .table, dialog")]
    .filter(it => it.scrollWidth > it.clientWidth).map(it => it.className || it.tagName)"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so it must not outlive these tests."""
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("console"), free_port()
    with ModelServer() as model, Proxy(port) as proxy:
        url = f"{proxy.url}/tools/abhed"
        oidc = Oidc(folder, url)
        group = '[[groups]]\nname = "engineers"\nroles = ["developer"]\n'
        settings = f'port = {port}\npublic_url = "{url}"\n{oidc.settings}\n{group}'
        with TeamServer(folder, model.url, settings, env=oidc.env) as server:
            server.model, server.proxy, server.oidc = model, proxy, oidc
            yield server


@pytest.fixture
def model(team):
    team.model.script.clear()
    return team.model


@pytest.fixture
def visit(browser, team):
    """Open a page of the console, as a client's user or as nobody."""
    contexts, problems = [], []

    def opened(client, path=""):
        contexts.append(context := browser.new_context(viewport=DESKTOP))
        page = (signed_in(context, client) if client else context).new_page()

        def requested(request):
            ours = page.url.startswith(team.url) and not request.is_navigation_request()
            if ours and not request.url.startswith(f"{team.url}/"):
                problems.append(request.url)

        def logged(message):
            if "Content Security Policy" in message.text:
                problems.append(message.text)

        page.on("request", requested)
        page.on("console", logged)
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(f"{team.url}/#/{path}")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def review():
    """Check a page with axe, light on a desktop and dark on a phone.

    With CONSOLE_SCREENSHOTS set to a folder, it also saves all four looks there.
    """
    require(AXE.exists(), "axe-core (run scripts/console.sh)")
    folder = os.environ.get("CONSOLE_SCREENSHOTS")
    looks = [("dark", DESKTOP), ("light", PHONE)] if folder else []

    def reviewed(page, name):
        expect(page.get_by_label("Loading")).to_have_count(0)
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        for scheme, size in [*looks, ("dark", PHONE), ("light", DESKTOP)]:
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            page.set_viewport_size(size)
            if folder:
                page.screenshot(path=f"{folder}/{name}-{scheme}-{size['width']}.png")
            if (scheme, size) not in looks:
                assert page.evaluate(_SERIOUS) == [], (name, scheme)
                assert page.evaluate(_TOO_WIDE) == [], (name, size)

    return reviewed
