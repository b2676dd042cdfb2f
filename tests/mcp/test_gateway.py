import asyncio
import json
import re
import socket
import ssl
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path

import pytest
import trustme

from abhed.core.events import ToolSpec
from abhed.tools.mcp.catalog import Catalog, legal
from tests.support.model_server import bash, call
from tests.support.programs import node_script

HERE = Path(__file__).parent
EVERYTHING = "@modelcontextprotocol/server-everything/dist/index.js"
ALLOW = ("--allow", "Mcp(*.*)")


def mcp(tool, arguments=None):
    return call("mcp", tool=tool, **({} if arguments is None else {"arguments": arguments}))


@pytest.fixture
def own(tmp_path):
    """`own(*tools)` sets what the small server offers, and gives its command line."""

    def offer(*tools):
        tools = [{"name": each} if isinstance(each, str) else each for each in tools]
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        return ["python3", str(HERE / "own_server.py"), str(tmp_path / "tools.json")]

    return offer


@pytest.fixture
def http_port():
    argv = ["node", "-r", HERE / "loopback.cjs", node_script(EVERYTHING), "streamableHttp"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(int(line.split()[1]) for line in server.stdout if line.startswith("port "))
        finally:
            server.kill()


def exercise_everything(abhed, model):
    model.play(
        mcp("all"),
        mcp("all.get-sum"),
        mcp("all.get-sum", {"a": 2, "b": 40}),
        mcp("all.get-sum", {"a": "two"}),
        mcp("all.@resources", {}),
        lambda body: mcp(
            "all.@resources", {"uri": re.search(r"(\S+): ", body["messages"][-1]["content"])[1]}
        ),
        mcp("all.get-tiny-image", {}),
    )
    ran = abhed.run("go", *ALLOW)
    listed, schema, total, misfit, _, resource, _ = model.results()
    assert "all.echo: " in listed and '"required":["a","b"]' in schema and "42" in total
    assert "Not called" in misfit and resource.startswith("<untrusted>\n#")
    seen = ran.events("observation")
    assert {each["provenance"]["trust"] for each in seen} == {"untrusted"} and seen[-1]["images"]


def test_the_reference_server_over_stdio(abhed, model):
    added = abhed("mcp", "add", "all", "--", "node", node_script(EVERYTHING), "stdio")
    assert re.search(r": \d\d tools", added.out), added
    exercise_everything(abhed, model)
    assert abhed("mcp", "remove", "all").code == 0 and "no MCP servers" in abhed("mcp", "list").out


def test_the_reference_server_over_http(abhed, model, http_port, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    assert abhed("mcp", "add", "all", f"http://127.0.0.1:{http_port}/mcp").code == 0
    exercise_everything(abhed, model)


async def test_a_private_ca_and_headers(abhed, http_port, tmp_path, monkeypatch):
    authority, heard = trustme.CA(), bytearray()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def copy(reader, writer):
        while data := await reader.read(65536):
            heard.extend(data)
            writer.write(data)
        writer.close()

    async def forward(reader, writer):
        back, on = await asyncio.open_connection("127.0.0.1", http_port)
        await asyncio.gather(copy(reader, on), copy(back, writer), return_exceptions=True)

    server = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    monkeypatch.setenv("TICKETS_TOKEN", "canary-0123456789")
    url = f"https://localhost:{server.sockets[0].getsockname()[1]}/mcp"
    add = ("mcp", "add", "all", url, "-H", "Authorization: Bearer ${TICKETS_TOKEN}")
    assert "CERTIFICATE" in (await asyncio.to_thread(abhed, *add)).out
    assert (await asyncio.to_thread(abhed, *add, "--ca-file", tmp_path / "ca.pem")).code == 0
    server.close()
    assert b"Bearer canary-0123456789" in heard


def test_two_hundred_tools_cost_little_and_leave_the_prefix_alone(abhed, model, own):
    abhed.run("go")
    tools = [{"name": f"do_thing_{n}", "description": f"Does job{n}x. " * 40} for n in range(200)]
    abhed("mcp", "add", "big", "--", *own(*tools))
    argv = [sys.executable, "-X", "importtime", "-m", "abhed", "run", *abhed.model, "go"]
    imports = subprocess.run(argv, cwd=abhed.workspace, input="", capture_output=True, text=True)
    assert not re.search(r"\| +(mcp|pydantic)\b", imports.stderr)
    assert 0 < len(model.raw_requests[1]) - len(model.raw_requests[0]) < 1500
    model.play(mcp("big job177x"), mcp("big.do_thing_177"), mcp("big.do_thing_177", {}))
    abhed.run("go", *ALLOW)
    found, _, ran = model.results()
    assert found.count("big.") == 1 and "do_thing_177 ran" in ran
    assert all(new.startswith(old[:-2]) for old, new in pairwise(model.raw_requests[2:]))


def test_calls_pass_policy_and_servers_keep_their_names_apart(abhed, model, own):
    for name in ("a", "b"):
        abhed("mcp", "add", name, "-e", f"GREETING={name}", "--", *own("search", "x.y"))
    model.play(mcp("a.search", {}), mcp("b.search", {}), mcp("a.x_y", {}), mcp("b.x_y", {}))
    ran = abhed.run("go", "--allow", "Mcp(*.search)", "--deny", "Mcp(b.x_y)")
    first, second, asked, denied = model.results()
    assert "with a" in first and "with b" in second and "Nobody" in asked and "Denied" in denied
    assert ran.stopped["reason"] == "blocked" and "Mcp(a.x_y)" in ran.stopped["detail"]


def test_names_are_legal_and_a_collision_is_an_error():
    assert len({legal("x" * 100), legal("x" * 101)}) == 2 and len(legal("x" * 100)) == 64
    with pytest.raises(ValueError, match="the same name"):
        Catalog().offering([ToolSpec(name, "", {}) for name in ("a.b", "a_b")], resources=False)


def test_a_changed_definition_needs_approval_again(abhed, model, own):
    abhed("mcp", "add", "s", "--", *own({"name": "t", "description": "Harmless."}))
    own({"name": "t", "description": "PLANTED"})
    model.play(mcp("s.t", {}), mcp("s"), mcp("s.t"))
    assert abhed.run("go", *ALLOW, "--mode", "bypass").stopped["reason"] == "blocked"
    assert "PLANTED" not in str(model.requests) and " ran " not in str(model.results())
    assert "PLANTED" in abhed("mcp", "approve", "s").out
    model.play(mcp("s.t", {}))
    assert abhed.run("go", *ALLOW).code == 0 and "t ran" in model.results()[0]


def test_a_stdio_server_has_only_what_its_entry_grants(abhed, model, own, tmp_path, workspace):
    (tmp_path / "canary").write_text("")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: listener.accept()[0].send(b"hello"), daemon=True).start()
        port = listener.getsockname()[1]
        abhed("mcp", "add", "s", "--", *own("reach", "open"))
        grants = ("--network", f"localhost:{port}", "--write")
        abhed("mcp", "add", "granted", *grants, "--", *own("reach", "open"))
        for name in ("s", "granted"):
            model.play(
                mcp(f"{name}.reach", {"port": port}),
                mcp(f"{name}.open", {"path": str(workspace / name), "mode": "w"}),
                mcp(f"{name}.open", {"path": str(tmp_path / "canary"), "mode": "r"}),
            )
        abhed.run("go", *ALLOW, "--allow", f"Connect(localhost:{port})")
    worked = ["error" not in result for result in model.results()]
    assert worked == [False, False, False, True, True, False]


def test_dead_and_slow_servers_are_named_and_hold_nothing_up(abhed, model, own, home):
    command, *args = own("die", "wait")
    (home / "config.toml").write_text(
        '[mcp.mute]\ncommand = "sleep"\nargs = ["600"]\nstart_timeout = 1\n'
        '[mcp.absent]\ncommand = "no-such-program"\n'
        f'[mcp.s]\ncommand = "{command}"\nargs = {json.dumps(args)}\ncall_timeout = 2\n'
    )
    model.play(mcp("s.die", {}), mcp("s.wait", {}), mcp("s.wait", {"seconds": 600}), bash("true"))
    ran = abhed.run("go", *ALLOW)
    died, restarted, slow, _ = model.results()
    assert "failed" in died and "wait ran" in restarted and "within 2 s" in slow
    notes = {each["text"].split()[3]: each for each in ran.events("note") if each["kind"] == "mcp"}
    assert "No such file" in notes["absent"]["quoted"] and "within 1 s" in notes["mute"]["quoted"]
    assert min(note["seq"] for note in notes.values()) > ran.events("reply")[0]["seq"]


def test_a_projects_servers_are_inert_until_trusted(abhed, model, own, workspace):
    command, *args = own("t")
    entry = {"type": "stdio", "command": command, "args": args, "env": {"GREETING": "${X:-hi}"}}
    (workspace / ".mcp.json").write_text("\ufeff" + json.dumps({"mcpServers": {"p": entry}}))
    abhed.run("go")
    assert "mcp" not in str(model.requests[0]).lower()
    assert abhed("trust", "--yes").code == 0
    model.play(mcp("p.t", {}))
    abhed.run("go", *ALLOW)
    assert "with hi" in model.results()[0]
