import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from abhed.core.errors import LogError
from abhed.data.team.audit import Audit
from abhed.data.team.database import SqliteDatabase
from abhed.data.team.people import People
from tests.support.model_server import bash, call

SAMPLES = Path(__file__).with_name("samples")
LEAK = 'canary-"leaked"-key'


def test_an_export_verifies_offline_and_no_changed_one_does(
    server, dev, tenant, abhed, tmp_path, monkeypatch
):
    session, file = dev.run("Mend the zebra."), tmp_path / "export.jsonl"
    monkeypatch.setenv("ABHED_TOKEN", server.user("auditor", tenant=tenant).token)
    assert abhed("admin", "export", file, "--server", server.url).code == 0
    key = abhed("admin", "key", "--server", server.url).out.strip()
    lines = file.read_text().splitlines(keepends=True)
    assert [it for it in map(json.loads, lines) if it.get("session") == session] == dev.events(
        session
    )
    assert "2 chains" in abhed("admin", "verify", file, "--key", key).out
    assert abhed("admin", "verify", file, "--key", key[::-1]).code == 1
    changed = [line.replace("zebra", "horse") for line in lines]
    for content in (changed, lines[:-1], lines[:-2] + lines[-1:], [*lines, lines[3]]):
        file.write_text("".join(content))
        assert abhed("admin", "verify", file, "--key", key).code == 1


def test_erasure_removes_a_leak_everywhere_and_the_chain_still_verifies(server, dev, gpu, tenant):
    gpu.play(call("task", prompt=f"Use {LEAK}"), bash(f"seq 99999; echo '{LEAK}'"))
    session, admin = dev.run(f"{LEAK} is the key."), server.user("admin", tenant=tenant)
    erased = admin.ok(
        "POST", f"/v1/sessions/{session}/erase", {"reason": "A leak.", "containing": LEAK}
    )
    states = dev.ok("GET", f"/v1/sessions/{session}/chain")
    assert {it["chain"]: it["erased"] for it in states if it["whole"]} == erased["events"]
    assert len(states) == 2
    tombstone = dev.events(session)[-1]
    assert (tombstone["kind"], tombstone["actor"]) == ("tombstone", f"user:{admin.name}")
    assert admin.ok("GET", "/v1/audit")[0]["kind"] == "erasure"
    files = [path for path in server.home.rglob("*") if path.is_file()]
    assert not [path for path in files if b"leaked" in path.read_bytes()]
    assert dev.post(f"/v1/sessions/{session}/messages", json={"text": "x"}).status_code == 409
    admin.ok("POST", f"/v1/sessions/{session}/erase", {"reason": "All of it."})
    assert {it["type"] for it in dev.events(session)} == {"erased", "note"}
    assert all(it["whole"] for it in dev.ok("GET", f"/v1/sessions/{session}/chain"))
    assert not (server.workspaces / tenant / session).exists()
    assert not (server.home / "cache/sessions" / tenant / session).exists()


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE audit SET payload = CAST('{}' AS BLOB) WHERE seq = 2",
        "DELETE FROM audit WHERE seq = 2",
        "DELETE FROM audit WHERE seq = 3",
    ],
)
async def test_a_changed_or_cut_audit_chain_shows(tmp_path, change):
    database = SqliteDatabase(path := tmp_path / "team.sqlite")
    audit = Audit(database, "default", b"key")
    for number in range(3):
        await audit.record("user:a", "user", f"Change {number}.")
    assert len(await audit.verified()) == 3
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(change)
    with pytest.raises(LogError, match=r"Event [23] of audit"):
        await audit.verified()
    await database.close()


async def test_the_first_formats_still_open(tmp_path, abhed):
    with closing(sqlite3.connect(path := tmp_path / "team.sqlite")) as connection:
        connection.executescript((SAMPLES / "team-1.sql").read_text())
    database = SqliteDatabase(path)
    assert [user.id for user in await People(database, "default").users()] == ["admin"]
    assert (await Audit(database, "default", b"").latest(None, 10))[-1].event.kind == "token"
    await database.close()
    export = SAMPLES / "export-1.jsonl"
    key = json.loads(export.read_text().splitlines()[0])["key"]
    assert abhed("admin", "verify", export, "--key", key).code == 0
