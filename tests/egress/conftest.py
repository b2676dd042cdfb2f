import json
import ssl
import subprocess
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme

from tests.support.command import ABHED, Command
from tests.support.isolated import PRIVATE, PUBLIC, assert_isolated
from tests.support.web_server import Files, serving


class Origin(Files):
    def do_GET(self):
        path, query = urlsplit(self.path).path, parse_qs(urlsplit(self.path).query)
        if "to" in query or path.endswith("/loop"):
            self.answer(302, headers=[("Location", query.get("to", [path])[0])])
        elif path == "/search":
            hit = {"url": "https://docs.example.org/", "title": query["q"][0], "content": None}
            self.answer(200, json.dumps({"results": [hit | {"score": 1}]}).encode())
        elif path.endswith("/packed"):
            self.answer(200, b"\x1f\x8b", [("Content-Encoding", "gzip")])
        elif "size" in query:
            self.answer(200, b"x" * int(query["size"][0]) + b"END")
        else:
            page = f"<h1>Guide</h1><p>On {self.headers['Host']}</p><script>code()</script>"
            self.answer(200, page.encode(), [("Content-Type", "text/html")])


@pytest.fixture(scope="module")
def egress(tmp_path_factory):
    """`abhed broker`, set up by its own commands, with a public origin and a private one."""
    assert_isolated()
    folder = tmp_path_factory.mktemp("broker")
    command = Command(folder, "")
    assert command("broker", "init", "--host", "broker.test").code == 0
    for name in ("worker", "inner", "idle"):
        assert command("broker", "issue", name).code == 0
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("docs.example.org", "other.example.org").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "origins.pem")
    (folder / "secrets").write_bytes(b"\xef\xbb\xbfcanary-of-the-broker\r\n")
    with (
        serving(folder, Origin, address=PUBLIC, tls=tls) as public,
        serving(folder, Origin, address=PRIVATE) as private,
    ):
        wiki = f'{{host = "*.example.org", scheme = "http", port = {private.port}}}'
        (folder / "broker.toml").write_text(f"""
            port = 0
            origin_ca_file = "origins.pem"
            secrets_file = "secrets"
            search_url = "{private.url}/search"
            [tenants.team]
            clients = ["worker"]
            search = true
            max_response_bytes = 200000
            allow = [
                {{host = "*.example.org", path = "/guide", port = {public.port}}},
                {{host = "*", path = "/echo", port = {public.port}, methods = ["POST"]}},
                {wiki},
            ]
            [tenants.inner]
            clients = ["inner"]
            allow = [{wiki}]
            networks = ["10.20.0.0/16"]
            requests_per_minute = 2
            [tenants.idle]
            clients = ["idle"]
        """)
        argv = [*ABHED, "broker"]
        with subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, text=True) as broker:
            try:
                port = int(broker.stdout.readline().rpartition(":")[2])
                yield SimpleNamespace(
                    folder=folder,
                    command=command,
                    public=public,
                    private=private,
                    docs=f"https://docs.example.org:{public.port}",
                    other=f"https://other.example.org:{public.port}",
                    wiki=f"http://wiki.example.org:{private.port}",
                    settings=lambda name="worker": {
                        "url": f"https://broker.test:{port}",
                        "ca_file": str(folder / "ca.pem"),
                        "client_cert_file": str(folder / f"{name}.pem"),
                    },
                )
            finally:
                broker.terminate()
