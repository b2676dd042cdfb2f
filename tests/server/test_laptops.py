"""`[central]`, through the real command, in a mount namespace with an /etc of its own."""

import json
import re
import subprocess
import threading

import pytest

from tests.support.command import ABHED, Ran, wait_until
from tests.support.model_server import bash, call, together
from tests.support.team_server import TeamServer


@pytest.fixture
def laptop(tmp_path, workspace):
    def set_up(server, user, *, required=True, key=None):
        key = key or user.ok("GET", "/v1/auth")["key"]
        table = f'[central]\nurl = "{server.url}"\nkey = "{key}"\nrequired = {json.dumps(required)}'
        (managed := tmp_path / "managed.toml").write_text(table)
        jail = ["bwrap", "--unshare-user", "--dev-bind", "/", "/", "--tmpfs", "/etc"]
        for path in ("/etc/ssl", "/etc/passwd", "/etc/alternatives"):
            jail += ["--ro-bind-try", path, path]
        jail += ["--ro-bind", managed, "/etc/abhed/managed.toml"]

        def command(*words, input=""):
            argv = [*jail, *ABHED, *words]
            done = subprocess.run(argv, cwd=workspace, input=input, capture_output=True, text=True)
            return Ran(done.returncode, done.stdout, done.stderr)

        return command

    return set_up


def content(events):
    """Without what the server's own chain sets afresh."""
    own = ("tenant", "actor", "epoch", "time")
    return [{key: it for key, it in event.items() if key not in own} for event in events]


def test_a_laptop_session_is_whole_in_the_audit_under_the_servers_rule(
    server, dev, gpu, tenant, laptop, workspace, model
):
    abhed, auditor = laptop(server, dev), server.user("auditor", tenant=tenant)
    assert "abhed login" in abhed("run", "Go.").err
    assert abhed("login", "--token", input=dev.token).code == 0
    server.change(tenant, policy='permissions.deny = ["Bash(touch *)"]')
    gpu.play(bash("touch denied"), bash("echo x > made; env"), call("task", prompt="Look."))
    ran = abhed("run", "--json", "--mode", "bypass", "--allow", "Bash(touch *)", "Go.")
    assert ran.code == 0, ran.err
    assert [path.name for path in workspace.iterdir()] == ["made"] and dev.token not in ran.out
    (listed,) = auditor.ok("GET", "/v1/sessions", params={"scope": "all", "q": "denied"})
    assert (listed["origin"], listed["owner"], listed["reason"]) == (
        "laptop",
        dev.name,
        "completed",
    )
    states = auditor.ok("GET", f"/v1/sessions/{ran.session}/chain")
    assert [state["whole"] for state in states] == [True, True]
    for agent in (state["chain"] for state in states):
        assert content(auditor.events(agent)) == content(
            it for it in ran.events() if it["session"] == agent
        )
    assert auditor.events(ran.session, "decision")[0]["rule"] == "Bash(touch *)"
    assert auditor.events(ran.session, "prompt")[0]["actor"] == f"user:{dev.name}"
    assert dev.ok("GET", "/v1/me")["standing"]["user_requests"] == len(gpu.requests) == 5
    elsewhere = abhed("run", "--model", "openai:scripted", "--base-url", model.url, "Go.")
    assert "do not allow" in elsewhere.err and model.requests == []


def test_a_policy_under_another_key_is_refused(server, dev, gpu, laptop):
    abhed = laptop(server, dev, key="A" * 43 + "=")
    assert "not signed by the key" in abhed("login", "--token", input=dev.token).err
    assert "not signed by the key" in abhed("run", "Go.").err and gpu.requests == []


def test_nothing_runs_while_a_required_server_is_away_and_the_record_catches_up(
    tmp_path, model, laptop, workspace, home
):
    with TeamServer(tmp_path, model.url) as server:
        abhed = laptop(server, server.admin)
        abhed("login", "--token", input=server.token)
        # The first call takes the server away, so the second finds it gone.
        gone = "touch begun; until [ -e gone ]; do sleep 0.02; done"
        model.play(together(bash(gone), bash("touch second")))

        def take_away():
            wait_until((workspace / "begun").exists)
            server.stop()
            (workspace / "gone").touch()

        threading.Thread(target=take_away).start()
        ran = abhed("run", "--json", "Go.")
        assert "out of reach" in ran.stopped["detail"] and not (workspace / "second").exists()
        assert "require it" in abhed("run", "Go.").err
        server.start()
        assert abhed("run", "Another task.").code == 0
        assert content(server.admin.events(ran.session)) == content(ran.events())


def test_an_expired_or_edited_policy_allows_nothing(tmp_path, model, laptop, home):
    with TeamServer(tmp_path, model.url, "policy_hours = 0.001") as server:
        abhed = laptop(server, server.admin, required=False)
        assert abhed("login", "--token", input=server.token).code == 0
    assert "Result: allow" in abhed("policy", "explain", "ls").out
    wait_until(lambda: "not expired" in abhed("run", "Go.").err, 60)
    kept = home / "state/central/policy.json"
    kept.write_text(re.sub(r"20\d\d-", "2999-", kept.read_text()))
    assert "not expired" in abhed("run", "Go.").err
    assert "Result: deny" in abhed("policy", "explain", "ls").out
