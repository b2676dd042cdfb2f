"""How many live sandboxed sessions one server holds, with a model that takes 5 s a turn.

Each turn runs a command that writes a file, and each session has a subscriber. The model and the
subscribers share the machine with the server. SESSIONS in the environment changes the number.
"""

import asyncio
import json
import multiprocessing
import os
import re
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

import uvloop

from abhed.access.server.host import allow_many_files
from tests.support.model_server import ModelServer, bash
from tests.support.team_server import TeamServer

TURN, WINDOW = 5, 30


def _model(pipe):
    def reply(body):
        model.requests.clear(), model.raw_requests.clear(), model.headers.clear()
        time.sleep(TURN)
        return bash(f"echo {len(body['messages'])} | tee -a turns.txt")

    with ModelServer() as model:
        model.otherwise = reply
        pipe.send(model.url)
        pipe.recv()


def _family(pid):
    yield pid
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in path.read_text().split():
                yield from _family(int(child))


def _mebibytes(pid):
    """The proportional set size of the server and all its sandboxes."""
    total = 0
    for each in list(_family(pid)):
        with suppress(OSError, TypeError):
            total += int(
                re.search(r"Pss: +(\d+)", Path(f"/proc/{each}/smaps_rollup").read_text())[1]
            )
    return total / 1024


def _cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def _subscribe(server, session, heard):
    place = urlsplit(server.url)
    reader, writer = await asyncio.open_connection(place.hostname, place.port, limit=1 << 22)
    head = f"GET /v1/sessions/{session}/stream HTTP/1.1\r\nhost: {place.netloc}\r\n"
    writer.write(f"{head}authorization: Bearer {server.token}\r\n\r\n".encode())
    try:
        while line := await reader.readline():
            if line.startswith(b'data: {"type"'):
                heard.append((time.time(), line))
    finally:
        writer.close()


async def _hold(server, count):
    pid, heard, subscribers = server.process.pid, [], []
    idle, began = _mebibytes(pid), time.time()
    numbers = iter(range(count))

    async def start():
        for _ in numbers:
            session = await asyncio.to_thread(server.admin.start)
            subscribers.append(asyncio.create_task(_subscribe(server, session, heard)))

    await asyncio.gather(*(start() for _ in range(4)))
    started = time.time() - began
    await asyncio.sleep(3 * TURN)
    opened, used = time.time(), _cpu_seconds(pid)
    await asyncio.sleep(WINDOW)
    window, used = (
        [(at, json.loads(line[6:])) for at, line in heard if at > opened],
        _cpu_seconds(pid) - used,
    )
    delays = [(at - datetime.fromisoformat(it["time"]).timestamp()) * 1000 for at, it in window]
    done = [it["session"] for _, it in window if it["type"] == "observation" and it["ok"]]
    memory = _mebibytes(pid)
    for task in subscribers:
        task.cancel()
    return {
        "live sandboxed sessions": len(set(done)),
        "memory for each, MiB": (memory - idle) / count,
        "memory of the idle server, MiB": idle,
        "event to subscriber, median, ms": median(delays),
        "event to subscriber, p99, ms": quantiles(delays, n=100)[-1],
        "a turn of 5 s takes, s": count * WINDOW / len(done),
        "server's CPU for a turn, ms": used / len(done) * 1000,
        "starting them all, four at a time, s": started,
    }


def measure():
    allow_many_files()
    count, (ours, theirs) = int(os.environ.get("SESSIONS", 500)), multiprocessing.Pipe()
    model = multiprocessing.Process(target=_model, args=(theirs,), daemon=True)
    model.start()
    try:
        limits = f"running_sessions = {count}", f"concurrency = {count}"
        with (
            tempfile.TemporaryDirectory() as name,
            TeamServer(Path(name), ours.recv(), *limits) as server,
        ):
            return uvloop.run(_hold(server, count))
    finally:
        ours.send(None)
        model.join()
