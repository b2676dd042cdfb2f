"""Real identity providers on loopback, and a browser's part in signing in to them."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path

import trustme
from joserfc.jwk import RSAKey

from tests.support.command import wait_until
from tests.support.programs import NODE_MODULES, node_script, program, require
from tests.support.team_server import Client, free_port

CLIENT_SECRET, AUDIENCE = "a secret of the tests", "urn:abhed:api"
_SIMPLESAML = Path("/usr/share/simplesamlphp")


@contextmanager
def _running(argv, port, log, env=None):
    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with open(log, "w") as out:
        process = subprocess.Popen(argv, stdout=out, stderr=out, env=os.environ | (env or {}))
    try:
        wait_until(listening)
        yield
    finally:
        process.kill()
        process.wait()


class Form(HTMLParser):
    """The first form of a page."""

    def __init__(self, response):
        super().__init__()
        self.action, self.fields = None, {}
        self.feed(response.text)
        assert self.action is not None, f"{response.status_code} {response.text[-1500:]}"
        self.action = response.url.join(self.action)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form" and self.action is None:
            self.action = attributes.get("action", "")
        elif tag == "input" and "name" in attributes:
            self.fields.setdefault(attributes["name"], attributes.get("value") or "")

    def submit(self, browser, **typed):
        filled = self.fields | {name: it for name, it in typed.items() if name in self.fields}
        return browser.post(self.action, data=filled)


def follow(browser, response, until=None):
    """Redirects, stopping before one to an address that starts with `until`."""
    while response.next_request and not str(response.next_request.url).startswith(until or "\0"):
        response = browser.send(response.next_request)
    return response


class Oidc:
    """npm's oidc-provider. Its own pages take any name and password."""

    def __init__(self, folder, *servers):
        self.key, self._port = RSAKey.generate_key(2048, {"kid": "tests"}), free_port()
        self.url, self._file = f"http://127.0.0.1:{self._port}", folder / "oidc.json"
        self._redirects = [f"{server}/v1/auth/oidc/callback" for server in servers]
        self._groups = {}
        self.set_groups("abhed", [])
        self.env = {"OIDC_SECRET": CLIENT_SECRET}
        self.settings = f"""
            [oidc]
            issuer = "{self.url}"
            client_id = "abhed"
            client_secret_env = "OIDC_SECRET"
            audience = "{AUDIENCE}"
        """

    def set_groups(self, name, groups):
        self._groups[name] = groups
        table = {"port": self._port, "key": self.key.as_dict(private=True)}
        self._file.write_text(
            json.dumps(table | {"redirects": self._redirects, "groups": self._groups})
        )

    def running(self):
        node_script("oidc-provider")
        argv = ["node", NODE_MODULES.parent / "oidc.mjs", self._file]
        return _running(argv, self._port, self._file.with_suffix(".log"))

    def consent(self, browser, response, name, until=None):
        """Go through its pages, to the redirect to `until` or to the last page."""
        while not (response := follow(browser, response, until)).next_request:
            if "<form" not in response.text:
                break
            response = Form(response).submit(browser, login=name, password="any")
        return response

    def access_token(self, audience):
        form = {"grant_type": "client_credentials", "resource": audience}
        with Client(self.url, auth=("abhed", CLIENT_SECRET.replace(" ", "+"))) as client:
            return client.ok("POST", "/token", data=form)["access_token"]


class Saml:
    """Debian's SimpleSAMLphp. `users` has each one's groups, and the password is `any`."""

    def __init__(self, folder, server, users):
        self._folder, self._port, self._server = folder / "saml", free_port(), server
        self.url, self._users = f"http://127.0.0.1:{self._port}", users
        self._folder.mkdir()
        self.settings = f"""
            [saml]
            metadata_file = "{self._folder}/idp.xml"
            user_attribute = "uid"
        """

    def _write(self, name, variable, value):
        (self._folder / f"{name}.json").write_text(json.dumps(value))
        code = (
            f"<?php ${variable} = json_decode(file_get_contents(__DIR__ . '/{name}.json'), true);"
        )
        (self._folder / f"{name}.php").write_text(code)

    @contextmanager
    def running(self):
        program("xmlsec1"), require(_SIMPLESAML.exists(), "simplesamlphp")
        folder, certificate = self._folder, trustme.CA(key_type=trustme.KeyType.RSA)
        certificate.cert_pem.write_to_path(folder / "idp.crt")
        certificate.private_key_pem.write_to_path(folder / "idp.key")
        places = ("certdir", "metadatadir", "tempdir", "datadir", "session.phpsession.savepath")
        config = dict.fromkeys(places, f"{folder}/") | {
            "baseurlpath": f"{self.url}/",
            "secretsalt": "tests",
            "enable.saml20-idp": True,
            "module.enable": {"exampleauth": True, "core": True, "saml": True},
            "logging.handler": "errorlog",
            "session.cookie.secure": False,
            "metadata.sources": [{"type": "flatfile"}],
        }
        people = {f"{name}:any": {"uid": [name], "groups": it} for name, it in self._users.items()}
        own = {
            "host": "__DEFAULT__",
            "privatekey": "idp.key",
            "certificate": "idp.crt",
            "auth": "all",
        }
        consumer = {"AssertionConsumerService": f"{self._server}/v1/auth/saml/acs"}
        services = {f"{self._server}/v1/auth/saml/metadata": consumer, "urn:another": consumer}
        self._write("config", "config", config)
        self._write("authsources", "config", {"all": {"0": "exampleauth:UserPass"} | people})
        self._write("saml20-idp-hosted", "metadata", {"urn:tests:idp": own})
        self._write("saml20-sp-remote", "metadata", services)
        argv = [program("php"), "-d", "display_errors=0", "-S", f"127.0.0.1:{self._port}"]
        env = {"SIMPLESAMLPHP_CONFIG_DIR": str(folder)}
        with _running([*argv, "-t", _SIMPLESAML / "www"], self._port, folder / "log", env):
            with Client(self.url) as client:
                (folder / "idp.xml").write_bytes(client.get("/saml2/idp/metadata.php").content)
            yield

    def answer(self, browser, response, name):
        """The form that its last page would post to the service."""
        form = Form(follow(browser, response))
        if "SAMLResponse" not in form.fields:
            form = Form(follow(browser, form.submit(browser, username=name, password="any")))
        return form
