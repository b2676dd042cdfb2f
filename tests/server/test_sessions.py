import signal
import subprocess
import threading

import pytest

from tests.support.command import wait_until
from tests.support.model_server import Turn, bash, call
from tests.support.team_server import TeamServer

ASKS = {"ask": ["Bash(touch *)"]}


def held(gate, turn="Done."):
    def reply(body):
        assert gate.wait(30)
        return turn

    return reply


def test_an_upload_ends_in_a_patch_that_applies(dev, gpu, workspace):
    gpu.play(bash("echo two >> a.txt; printf '\\0\\1' > new.bin; rm gone.txt; echo x > out.log"))
    files = {"a.txt": "one\n", "gone.txt": "x\n", ".gitignore": "*.log\n"}
    session = dev.run(files=files)
    for name, text in files.items():
        (workspace / name).write_text(text)
    patch = dev.get(f"/v1/sessions/{session}/patch").content
    subprocess.run(["git", "apply"], input=patch, cwd=workspace, check=True)
    assert {path.name: path.read_bytes() for path in workspace.iterdir()} == {
        "a.txt": b"one\ntwo\n",
        "new.bin": b"\0\1",
        ".gitignore": b"*.log\n",
    }


def test_a_dropped_stream_resumes_with_each_event_once(dev, gpu):
    gate = threading.Event()
    gpu.play(bash("true"), held(gate, Turn("Said in pieces.", piece=4)))
    session = dev.start()
    with dev.watch(session) as stream:
        first = []
        for name, id, data in stream:
            first += [int(id)] if name == "entry" else []
            if name == "entry" and data["type"] == "action":
                break
    options = {"headers": {"last-event-id": str(first[-1])}, "params": {"until": "idle"}}
    with dev.watch(session, **options) as stream:
        rest = []
        for frame in stream:
            rest.append(frame)
            if frame[0] == "":
                gate.set()
    later = [int(id) for name, id, _ in rest if name == "entry"]
    assert first + later == [event["seq"] for event in dev.events(session)]
    said = [data["text"] for name, _, data in rest if name == "delta" and data["kind"] == "text"]
    assert "".join(said) == "Said in pieces." and len(said) > 1


def test_a_repeated_key_makes_one_session(dev):
    def create(prompt):
        return dev.post("/v1/sessions", json={"title": prompt}, headers={"idempotency-key": "k"})

    assert create("a").json()["id"] == create("a").json()["id"]
    assert create("b").status_code == 422
    assert len(dev.ok("GET", "/v1/sessions")) == 1


def test_steering_is_heard_and_a_message_must_wait(dev, gpu):
    gate = threading.Event()
    gpu.play(held(gate, bash("true")))
    session = dev.start()
    wait_until(lambda: gpu.requests)
    assert dev.post(f"/v1/sessions/{session}/messages", json={"text": "x"}).status_code == 409
    dev.ok("POST", f"/v1/sessions/{session}/steer", {"text": "Use tabs."})
    gate.set()
    dev.finish(session)
    assert "Use tabs." in gpu.results()[0]
    dev.ok("POST", f"/v1/sessions/{session}/messages", {"text": "Now more."})
    assert dev.finish(session)["reason"] == "completed"
    assert {event["actor"] for event in dev.events(session, "prompt")} == {f"user:{dev.name}"}
    assert gpu.requests[-1]["messages"][-1]["content"] == "Now more."


def test_an_interrupt_frees_the_model_and_the_task_resumes(dev, gpu):
    gpu.play(Turn("x" * 1000, piece=1, pause=0.05))
    session = dev.start()
    wait_until(lambda: gpu.requests)
    dev.ok("POST", f"/v1/sessions/{session}/steer", {"text": "This must not restart it."})
    dev.ok("POST", f"/v1/sessions/{session}/interrupt")
    assert dev.finish(session)["reason"] == "interrupted" and len(gpu.requests) == 1
    assert gpu.hung_up.wait(10)
    dev.ok("POST", f"/v1/sessions/{session}/resume")
    assert dev.finish(session)["reason"] == "completed"


def test_the_record_says_who_approved_what(server, dev, gpu, tenant):
    server.change(tenant, self_approval=False)
    approver, auditor = (server.user(role, tenant=tenant) for role in ("approver", "auditor"))
    gpu.play(bash("touch made"))
    session = dev.start(**ASKS)
    asked = dev.asked(session)
    assert approver.ok("GET", "/v1/approvals") == [asked]
    assert (asked["arguments"], asked["rule"]) == ({"command": "touch made"}, "Bash(touch *)")
    assert dev.post(f"/v1/approvals/{asked['id']}", json={"allow": True}).status_code == 403
    approver.ok("POST", f"/v1/approvals/{asked['id']}", {"allow": True})
    assert approver.post(f"/v1/approvals/{asked['id']}", json={"allow": False}).status_code == 409
    assert dev.finish(session)["reason"] == "completed"
    decision = auditor.events(session, "decision")[-1]
    assert (decision["verdict"], decision["source"]) == ("allow", f"user:{approver.name}")
    read, approval = auditor.ok("GET", "/v1/audit")[:2]
    assert (read["kind"], read["actor"]) == ("read", f"user:{auditor.name}")
    assert (approval["actor"], approval["data"]["call"]) == (f"user:{approver.name}", asked["call"])
    assert "made" in dev.get(f"/v1/sessions/{session}/patch").text


@pytest.mark.parametrize("delegated", [False, True])
def test_a_long_wait_for_approval_holds_no_sandbox(server, dev, gpu, delegated):
    gpu.play(*[call("task", prompt="Make it.")] * delegated, bash("touch made"))
    session = dev.start(**ASKS)
    asked = dev.asked(session)
    wait_until(lambda: server.metric("abhed_running_sessions") == 0)
    detail = dev.detail(session)
    assert (detail["session"]["status"], detail["approvals"]) == ("waiting", [asked])
    assert detail["subagents"] == [asked["agent"]] * delegated
    dev.ok("POST", f"/v1/approvals/{asked['id']}", {"allow": True})
    assert dev.finish(session)["reason"] == "completed"
    assert "made" in dev.get(f"/v1/sessions/{session}/patch").text
    assert dev.ok("GET", "/v1/approvals") == []


def test_an_interrupt_ends_a_parked_session_and_its_question(server, dev, gpu):
    gpu.play(bash("touch made"))
    session = dev.start(**ASKS)
    asked = dev.asked(session)
    wait_until(lambda: server.metric("abhed_running_sessions") == 0)
    dev.ok("POST", f"/v1/sessions/{session}/interrupt")
    assert dev.finish(session)["reason"] == "interrupted"
    assert dev.post(f"/v1/approvals/{asked['id']}", json={"allow": True}).status_code == 409
    dev.ok("POST", f"/v1/sessions/{session}/messages", {"text": "Something else."})
    assert dev.finish(session)["reason"] == "completed"
    assert dev.get(f"/v1/sessions/{session}/patch").text == ""


def test_a_fork_has_the_context_and_files_of_its_own(server, dev, gpu, tenant):
    gpu.play(bash("echo first > a.txt"), "Wrote it.", bash("cat a.txt; echo second > a.txt"))
    session, other = dev.run("Write the zebra file."), server.user("developer", tenant=tenant)
    dev.ok("PUT", f"/v1/sessions/{session}/readers", {"readers": [other.name]})
    fork = other.ok("POST", f"/v1/sessions/{session}/fork")["id"]
    other.ok("POST", f"/v1/sessions/{fork}/messages", {"text": "Change it."})
    assert other.finish(fork)["reason"] == "completed"
    assert "zebra" in str(gpu.requests[-1]) and "first" in gpu.results()[-1]
    assert "+first" in dev.get(f"/v1/sessions/{session}/patch").text
    assert "+second" in other.get(f"/v1/sessions/{fork}/patch").text


def test_search_finds_words_of_prompts_and_calls(dev, gpu):
    gpu.play(bash("echo Quokka"))
    first, second = dev.run("Mend the parser."), dev.run("Mend the lexer.")

    def found(**query):
        return [each["id"] for each in dev.ok("GET", "/v1/sessions", params=query)]

    assert found(q="mend") == [second, first]
    assert found(q="quokka PARSER") == [first]
    assert found(q="quokka lexer") == []
    assert found(before=dev.detail(second)["session"]["created"]) == [first]


def test_a_turn_is_replayed_as_the_model_saw_it(dev, gpu):
    gpu.play(bash("seq 100000"))
    session = dev.run()
    turns = dev.ok("GET", f"/v1/sessions/{session}/turns")
    seen = [dev.ok("GET", f"/v1/sessions/{session}/turns/{each['seq']}") for each in turns]
    assert [each["body"] for each in seen] == gpu.requests
    key = dev.events(session, "observation")[0]["facts"]["artifact"]
    assert b"\n50000\n" in dev.get(f"/v1/sessions/{session}/artifacts/{key}").content
    assert dev.get(f"/v1/sessions/{dev.run()}/artifacts/{key}").status_code == 404


def test_a_runaway_loop_stops_at_the_quota_and_can_resume(server, dev, gpu, tenant):
    server.change(tenant, quotas={"user_requests_per_day": 3})
    gpu.play(*(bash(f"echo {number}") for number in range(5)))
    session = dev.start()
    assert dev.finish(session)["reason"] in ("budget", "max_turns")
    assert len(gpu.requests) == 3
    assert dev.post(f"/v1/sessions/{session}/resume").status_code == 429
    assert dev.post("/v1/sessions", json={}).status_code == 429
    server.change(tenant, quotas={})
    dev.ok("POST", f"/v1/sessions/{session}/resume")
    assert dev.finish(session)["reason"] == "completed"
    (used,) = dev.ok("GET", "/v1/usage")["users"]
    assert (used["key"], used["requests"], sum(used["stops"].values())) == (dev.name, 6, 2)
    assert dev.detail(session)["session"]["tokens"] == used["prompt"] + used["output"]


def test_a_token_quota_is_never_overshot(server, dev, gpu, tenant):
    server.change(tenant, quotas={"tokens_per_day": 8000})
    gpu.otherwise = lambda body: bash(f"echo {len(body['messages'])}")
    assert dev.finish(dev.start())["reason"] == "budget"
    assert 0 < dev.ok("GET", "/v1/me")["standing"]["tenant_tokens"] <= 8000


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_running_sessions_go_on_after_a_restart(tmp_path, model, how):
    model.play(bash("echo once >> count"), Turn("x" * 1000, piece=1, pause=0.05), "Finished.")
    with TeamServer(tmp_path, model.url) as server:
        session = server.admin.start()
        wait_until(lambda: len(model.requests) == 2)
        assert server.stop(how) == (0 if how == signal.SIGTERM else -how)
        server.start()
        assert "abhed_" not in server.said
        assert server.admin.finish(session)["answer"] == "Finished."
        assert server.admin.get(f"/v1/sessions/{session}/patch").text.count("+once") == 1
        assert server.admin.ok("GET", f"/v1/sessions/{session}/chain")[0]["whole"]
