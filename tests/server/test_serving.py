"""Servers with settings of their own."""

import asyncio
import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from abhed.data.registry import FolderRegistry
from tests.support.command import wait_until
from tests.support.microvm import VM, build_guest
from tests.support.model_server import Turn, bash
from tests.support.team_server import MODEL, TeamServer


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("server.toml", 'host = "0.0.0.0"', "in the clear"),
        ("server.toml", 'sandbox = "landlock"', "process"),
        ("config.toml", 'sandbox.tier = "none"', "cannot use the none sandbox"),
        ("server.toml", "prot = 1", "server.toml"),
        (
            "server.toml",
            '[[groups]]\nname = "a"\ntenant = "b"\nroles = ["viewer"]',
            "share a kernel",
        ),
        ("config.toml", 'sandbox.mounts = ["{folder}"]', "A sandbox can read"),
    ],
)
def test_an_unsafe_server_does_not_start(abhed, home, tmp_path, file, text, said):
    (home / file).write_text(text.replace("{folder}", str(tmp_path)))
    ran = abhed("serve", "--port", 0)
    assert (ran.code, ran.out) == (1, "") and said in ran.err


def test_tls_rate_limits_and_the_probes_gate(tmp_path, model, abhed, monkeypatch):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "tls.pem"
    )
    settings = f'tls_cert = "{pem}"\ntls_key = "{pem}"\nunprobed_models = false\n'
    settings += "sign_ins_per_minute = 3\nrequests_per_minute = 8"
    with TeamServer(tmp_path, model.url, settings) as server:
        admin = server.client(server.token, verify=trust)
        cookie = server.client().post("/v1/auth/session", json={"token": server.token})
        assert server.url.startswith("https:") and "Secure" in cookie.headers["set-cookie"]
        chat = {"model": MODEL, "messages": [{}]}
        assert "not been probed" in admin.post("/v1/chat/completions", json=chat).text
        assert "not been probed" in admin.post("/v1/sessions", json={}).text
        assert model.requests == []
        found = {"profile": {"tool_calls": "text"}}
        asyncio.run(FolderRegistry(server.home / "state").put("models", MODEL, found))
        assert admin.ok("GET", "/v1/models")["data"][0]["profile"] == found["profile"]
        admin.run()
        assert "tools" not in model.requests[0]
        assert 429 in [server.client("guess").get("/v1/me").status_code for _ in range(6)]
        limited = [admin.get("/v1/me") for _ in range(12)][-1]
        assert limited.status_code == 429 and int(limited.headers["retry-after"]) > 0
        monkeypatch.setenv("ABHED_HOME", str(server.home))
        assert "Another server" in abhed("serve", "--port", 0).err
        recovered = server.client(abhed("admin", "recover").out.strip())
        assert recovered.get("/v1/me").status_code in (200, 429)


class _Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")


def test_the_queue_metrics_traces_and_retention(tmp_path, model):
    collector = HTTPServer(("127.0.0.1", 0), _Collector)
    collector.bodies = []
    threading.Thread(target=collector.serve_forever, args=(0.02,), daemon=True).start()
    settings = f'running_sessions = 1\notlp_endpoint = "http://127.0.0.1:{collector.server_port}"\n'
    model.play(Turn("x" * 1000, piece=1, pause=0.05), bash("echo canary-content"))
    with collector, TeamServer(tmp_path, model.url, settings) as server:
        first = server.admin.start()
        wait_until(lambda: model.requests)
        second, third = server.admin.start(), server.admin.start()
        wait_until(lambda: server.metric("abhed_queue_depth") == 2)
        assert server.admin.detail(second)["session"]["status"] == "queued"
        for session in (third, first):
            server.admin.ok("POST", f"/v1/sessions/{session}/interrupt")
            server.admin.finish(session)
        reasons = [server.admin.finish(each)["reason"] for each in (first, second, third)]
        assert reasons == ["interrupted", "completed", "interrupted"] and len(model.requests) == 3
        assert server.metric('abhed_stops_total{reason="interrupted"}') == 2
        assert server.metric(f'abhed_model_requests_total{{model="{MODEL}"}}') == 2
        server.stop()
        with open(server.home / "server.toml", "a") as file:
            file.write("retention_days = 1e-9")
        server.start()
        wait_until(lambda: all(it["erased"] for it in server.admin.ok("GET", "/v1/sessions")))
        assert server.admin.events(second)[-1]["actor"] == "retention"
        collector.shutdown()
    exported = [ExportTraceServiceRequest.FromString(body) for body in collector.bodies]
    spans = [
        s for it in exported for r in it.resource_spans for c in r.scope_spans for s in c.spans
    ]
    (tool,) = (span for span in spans if span.name == "execute_tool")
    assert [span.name for span in spans if span.span_id == tool.parent_span_id] == ["invoke_agent"]
    assert b"canary-content" not in b"".join(collector.bodies)


def test_a_session_runs_in_a_microvm(tmp_path, model):
    config = "[sandbox.vm]\n" + "".join(f"{key} = {value!r}\n" for key, value in VM.items())
    server = TeamServer(tmp_path, model.url, 'sandbox = "microvm"', config)
    build_guest(server.home)
    model.play(bash("uname -r > kernel"))
    with server:
        session = server.admin.run(files={"a.txt": "one"})
        patch = server.admin.get(f"/v1/sessions/{session}/patch").text
        assert server.admin.events(session, "started")[0]["setup"]["sandbox"] == "microvm"
    assert "b/kernel" in patch and f"+{os.uname().release}\n" not in patch
