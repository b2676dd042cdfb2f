import re
import subprocess
import time
import zlib
from base64 import b64decode, b64encode

import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

from tests.support.command import ABHED
from tests.support.identity_providers import AUDIENCE, Oidc, Saml, follow
from tests.support.model_server import ModelServer, bash
from tests.support.team_server import TeamServer, free_port

GROUPS = """
[[groups]]
name = "payments"
tenant = "payments"
roles = ["developer"]
[[groups]]
name = "leads"
tenant = "payments"
roles = ["approver"]
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A server under a path prefix, with both providers."""
    folder, port = tmp_path_factory.mktemp("sign-in"), free_port()
    url = f"http://127.0.0.1:{port}/team"
    oidc, saml = Oidc(folder, url), Saml(folder, url, {"one": ["payments", "leads"], "out": ["x"]})
    settings = f'port = {port}\npublic_url = "{url}"\n{GROUPS}{oidc.settings}{saml.settings}'
    with (
        oidc.running(),
        saml.running(),
        ModelServer() as model,
        TeamServer(folder, model.url, settings, env=oidc.env) as server,
    ):
        yield server, oidc, saml, model


def to_callback(world, name, groups):
    server, oidc, *_ = world
    oidc.set_groups(name, groups)
    browser = server.client()
    begun = browser.get("/v1/auth/oidc/login", params={"next": "#/inbox"})
    return browser, oidc.consent(browser, begun, name, server.url).next_request.url


def signed_in(world, name, groups=("payments",)):
    browser, callback = to_callback(world, name, groups)
    assert browser.get(callback).headers["location"] == f"{world[0].url}/#/inbox"
    browser.headers["x-csrf-token"] = browser.ok("GET", "/v1/me")["csrf"]
    return browser


def test_two_people_get_sessions_files_and_keys_of_their_own(world):
    first, second = signed_in(world, "first", ["payments", "leads"]), signed_in(world, "second")
    me = first.ok("GET", "/v1/me")
    assert (me["user"]["tenant"], me["user"]["name"]) == ("payments", "Name of first")
    assert me["roles"] == ["developer", "approver"]
    credential = {"url": "https://git.example.invalid", "username": "u", "password": "p"}
    first.ok("PUT", "/v1/me/credentials", credential)
    session = first.run(files={"private.txt": "canary-of-first"})
    world[3].play(bash(f"cat private.txt {world[0].workspaces}/payments/{session}/work/*"))
    second.run()
    assert "canary-of-first" not in world[3].results()[0]
    assert second.get(f"/v1/sessions/{session}").status_code == 404
    assert len(second.ok("GET", "/v1/sessions")) == 1
    assert second.ok("GET", "/v1/me/credentials") == []


def test_a_callback_works_once_and_only_in_the_browser_that_began(world):
    browser, callback = to_callback(world, "replayer", ["payments"])
    assert world[0].client().get(callback).status_code == 401
    assert browser.get(callback).status_code == 303
    assert browser.get(callback).status_code == 401
    # A stolen code is no good in the thief's own sign-in, which has another verifier.
    _, stolen = to_callback(world, "victim", ["payments"])
    thief, own = to_callback(world, "thief", ["payments"])
    assert thief.get(own.copy_set_param("code", stolen.params["code"])).status_code == 401


def test_leaving_the_group_ends_access_and_tokens_too(world):
    browser = signed_in(world, "leaver")
    token = browser.ok("POST", "/v1/me/tokens", {"label": "laptop"})["secret"]
    assert world[0].client(token).get("/v1/sessions").status_code == 200
    again, callback = to_callback(world, "leaver", [])
    assert again.get(callback).status_code == 403
    assert world[0].client(token).get("/v1/sessions").status_code == 403


def test_a_bearer_token_needs_the_right_audience_issuer_time_and_key(world):
    server, oidc, *_ = world
    oidc.set_groups("abhed", ["payments"])
    assert server.client(oidc.access_token(AUDIENCE)).ok("GET", "/v1/me")["roles"] == ["developer"]
    good = {"iss": oidc.url, "aud": AUDIENCE, "sub": "bot", "groups": ["payments"]}
    good["exp"] = int(time.time()) + 600

    def made(key=oidc.key, alg="RS256", **changes):
        claims = {name: it for name, it in (good | changes).items() if it is not None}
        return jwt.encode({"alg": alg, "kid": "tests"}, claims, key)

    assert server.client(made()).get("/v1/me").status_code == 200
    unsigned = b64encode(b'{"alg":"none"}').decode().rstrip("=")
    for token in (
        oidc.access_token("urn:another"),
        made(aud="abhed"),
        made(exp=int(time.time()) - 120),
        made(exp=None),
        made(iss="http://127.0.0.1:1"),
        made(RSAKey.generate_key(2048)),
        made(OctKey.import_key(oidc.key.as_dict()["n"]), "HS256"),
        f"{unsigned}.{made().split('.')[1]}.",
        "not.a.token",
    ):
        assert server.client(token).get("/v1/me").status_code == 401


def test_a_terminal_signs_in_by_the_device_flow_and_out_again(world, abhed):
    server, oidc, *_ = world
    oidc.set_groups("at-a-terminal", ["payments"])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*ABHED, "login", server.url], **pipes) as login:
        try:
            address, browser = re.search(r"Open (\S+)", login.stderr.readline())[1], server.client()
            oidc.consent(browser, browser.get(address), "at-a-terminal")
            assert "Name of at-a-terminal, in payments" in login.communicate(timeout=60)[0]
        finally:
            login.kill()
    assert abhed("run", "--server", server.url, "Go.").out == "Done.\n"
    assert abhed("logout", server.url).code == 0
    assert "abhed login" in abhed("run", "--server", server.url, "Go.").err
    held = server.admin.ok("GET", "/v1/tenants/payments/tokens")
    assert not [token for token in held if token["owner"] == "oidc:at-a-terminal"]


def saml_form(world, name="one", begun=None):
    browser = world[0].client()
    response = browser.get("/v1/auth/saml/login")
    return browser, world[2].answer(browser, begun(browser, response) if begun else response, name)


def test_saml_signs_in_once_for_each_response(world):
    browser, form = saml_form(world)
    follow(browser, form.submit(browser))
    me = browser.ok("GET", "/v1/me")
    assert (me["user"]["id"], me["roles"]) == ("saml:one", ["developer", "approver"])
    assert form.submit(browser).status_code == 401
    other, fresh = saml_form(world)
    assert fresh.submit(other, SAMLResponse=form.fields["SAMLResponse"]).status_code == 401
    assert "saml/acs" in browser.get("/v1/auth/saml/metadata").text


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: xml.replace(">x<", ">payments<"),
        lambda xml: re.sub(r"(?s)<ds:Signature.*?</ds:Signature>", "", xml),
        lambda xml: "<not-xml",
    ],
    ids=["altered", "unsigned", "garbage"],
)
def test_saml_refuses_what_the_provider_did_not_sign(world, change):
    browser, form = saml_form(world, "out")
    xml = b64decode(form.fields["SAMLResponse"]).decode()
    assert change(xml) != xml
    assert (
        form.submit(browser, SAMLResponse=b64encode(change(xml).encode()).decode()).status_code
        == 401
    )


def test_saml_refuses_a_response_for_another_service(world):
    def as_another(browser, response):
        url = response.next_request.url
        xml = zlib.decompress(b64decode(url.params["SAMLRequest"]), -15)
        xml = xml.replace(f"{world[0].url}/v1/auth/saml/metadata".encode(), b"urn:another")
        asked = b64encode(zlib.compress(xml, wbits=-15)).decode()
        return browser.get(url.copy_set_param("SAMLRequest", asked))

    browser, form = saml_form(world, begun=as_another)
    assert b">urn:another<" in b64decode(form.fields["SAMLResponse"])
    assert form.submit(browser).status_code == 401


def test_saml_does_not_sign_in_another_browser(world):
    _, form = saml_form(world)
    victim = world[0].client()
    assert follow(victim, form.submit(victim)).status_code == 401
    assert victim.get("/v1/me").status_code == 401


def test_a_proxy_may_keep_the_prefix_or_take_it_off(world):
    server = world[0]
    bare = server.url.removesuffix("/team")
    assert server.admin.get(f"{bare}/v1/me").json() == server.admin.get("/v1/me").json()
    assert server.admin.get(f"{bare}/team").headers["location"] == "/team/"
    assert server.admin.ok("GET", "/v1/openapi.json")["servers"] == [{"url": ".."}]
    cookie = server.client().post("/v1/auth/session", json={"token": server.token})
    assert (
        "HttpOnly" in cookie.headers["set-cookie"] and "Path=/team/" in cookie.headers["set-cookie"]
    )
