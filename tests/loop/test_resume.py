import json
import random
import time
from collections import Counter

import pytest

from abhed.control import requests
from abhed.core.errors import LogError
from abhed.data.sqlite_store import SqliteStore
from tests.support.command import wait_until
from tests.support.model_server import bash, call, together

KILLS_IN_A_SHARD, SHARDS = 50, 4


def test_a_call_with_an_unknown_outcome_is_reported_and_not_run_again(abhed, model, workspace):
    model.play(together(bash("echo once >> ran; sleep 600"), bash("touch second")))
    process = abhed.start("go")
    wait_until((workspace / "ran").exists)
    assert "Another process" in abhed.run("--continue").err
    process.kill()
    process.communicate()
    assert abhed("run", "--continue").out == "Done.\n"
    unknown, second = model.results()
    assert "outcome is unknown" in unknown and "Not run" in second
    assert (workspace / "ran").read_text() == "once\n" and not (workspace / "second").exists()


def test_a_resumed_session_keeps_its_folder_flags_and_prefix(abhed, model, workspace, tmp_path):
    model.play(bash("echo one"))
    first = abhed.run("first", "--mode", "plan")
    abhed.run("in another folder", cwd=tmp_path / "abhed-home" / "..")
    model.play(call("write", path="f", content=""))
    ran = abhed("run", "--json", "--resume", first.session[:-2], "second", cwd="/usr")
    assert ran.session == first.session and "Denied" in model.results()[-1]
    before, after = model.requests[1]["messages"], model.requests[-1]["messages"]
    assert after[: len(before)] == before
    assert abhed.run("--continue", "third").session == first.session


def test_replay_needs_only_the_log(abhed, model, workspace):
    (workspace / "ABHED.md").write_text("Rule one.")
    model.play(bash("echo é >> ran"), call("read", path="ran"))
    session = abhed.run("go").session
    (workspace / "ABHED.md").write_text("Rule two.")
    abhed.run("--continue", "again")
    (workspace / "ABHED.md").unlink()
    sent = [raw.decode() for raw in model.raw_requests]
    assert abhed("replay", session, "--json").out.splitlines() == sent
    assert "4 requests" in abhed("replay", session).out and abhed("verify", session).code == 0
    assert len(model.requests) == 4 and (workspace / "ran").read_text() == "é\n"


async def test_replay_notices_a_request_that_differs(opened, model):
    model.play(bash("true"))
    async with opened() as session:
        await session.run("go")
        entries = await session.history()
    first = next(entry for entry in entries if hasattr(entry.event, "digest"))
    with pytest.raises(LogError, match="does not match its digest"):
        list(requests.replay(entry for entry in entries if entry is not first))


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(SHARDS))
async def test_kill_at_random_moments(abhed, model, workspace, home, seed):
    """A moment is a number of events, then a delay, so that kills land in every phase."""
    chance, serials, store = random.Random(seed), iter(range(10**6)), SqliteStore(home / "state")

    def reply(body):
        if sum(message["role"] == "assistant" for message in body["messages"]) >= 12:
            return "Done."
        calls = [bash(f"echo {next(serials)} >> ran") for _ in range(chance.randint(1, 2))]
        return together(*calls, call("write", path=f"f{next(serials)}", content="x"))

    model.otherwise = reply
    kills, sessions = 0, []
    while kills < KILLS_IN_A_SHARD or not sessions or await _unfinished(store, sessions[-1]):
        going_on = sessions and await _unfinished(store, sessions[-1])
        process = abhed.start(*(["--resume", sessions[-1]] if going_on else ["go"]))
        if kills < KILLS_IN_A_SHARD:
            for _ in range(chance.choice([0, 1, 1, *range(30)])):
                process.stdout.readline()
            time.sleep(chance.random() * chance.choice([0.001, 0.005, 0.1]))
            process.kill()
        process.communicate()
        assert process.returncode in (0, -9)
        kills += process.returncode == -9
        sessions += [each.id for each in await store.recent(1) if each.id not in sessions]

    replayed = set()
    for session in sessions:
        entries = await store.read(session)
        assert await store.verify(session) == len(entries)
        assert entries[-1].event.reason == "completed"
        replayed |= {wire.body(request) for _, request, wire in requests.replay(entries)}
    assert replayed >= set(model.raw_requests)
    assert set(Counter((workspace / "ran").read_text().split()).values()) == {1}
    for body in map(json.loads, model.raw_requests):
        asked = [c["id"] for message in body["messages"] for c in message.get("tool_calls", ())]
        assert asked == [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]


async def _unfinished(store, session):
    return getattr((await store.read(session))[-1].event, "reason", None) != "completed"
