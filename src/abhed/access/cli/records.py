"""The commands that read the record: `sessions`, `log`, `verify` and `replay`."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from abhed.access.describe import describe
from abhed.control import requests
from abhed.control.accounts import family_account
from abhed.core.entry import Entry
from abhed.core.home import find_home
from abhed.core.text import printable
from abhed.data.sqlite_store import SqliteStore


def _store() -> SqliteStore:
    return SqliteStore(find_home().state)


def _family(prefix: str) -> list[str]:
    """A session and its subagents."""
    session = asyncio.run(_store().find(prefix))
    return [session, *asyncio.run(_store().children(session))]


def _entries(session: str) -> list[Entry]:
    return asyncio.run(_store().read(session))


def _add_id(parser: ArgumentParser) -> None:
    parser.add_argument("id", help="a session's id, or enough of its start")


def define_sessions(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one object a line")
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="default: 50")
    parser.add_argument("--here", action="store_true", help="only this folder's")


def sessions(arguments: Namespace) -> int:
    folder = str(Path.cwd()) if arguments.here else None
    found = asyncio.run(_store().recent(max(arguments.limit, 0), folder))
    for each in found:
        when, state = each.updated.astimezone(), each.reason or "unfinished"
        row = f"{each.id}  {when:%Y-%m-%d %H:%M}  {state:<12}  {each.folder}  {each.title}"
        print(msgspec.json.encode(each).decode() if arguments.json else printable(row))
    if not found:
        print("There are no sessions yet.", file=sys.stderr)
    return 0


def define_log(parser: ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--json", action="store_true", help="print each event whole, one a line")


def log(arguments: Namespace) -> int:
    session, *children = _family(arguments.id)
    for entry in _entries(session):
        if arguments.json:
            sys.stdout.buffer.write(entry.to_json() + b"\n")
            continue
        place, kind = entry.envelope, entry.event.__struct_config__.tag
        row = (
            f"{place.seq:>5} {place.time.astimezone():%H:%M:%S} {kind:<11} {describe(entry.event)}"
        )
        print(printable(row))
    if not arguments.json:
        for child in children:
            print(f"Subagent: {child}")
        print(asyncio.run(family_account(_store(), session)).tokens())
    return 0


define_verify = _add_id


def verify(arguments: Namespace) -> int:
    for session in _family(arguments.id):
        print(f"{session}: {asyncio.run(_store().verify(session))} events, whole and unchanged.")
    return 0


def define_replay(parser: ArgumentParser) -> None:
    _add_id(parser)
    parser.add_argument("--json", action="store_true", help="print each request as it was sent")


def replay(arguments: Namespace) -> int:
    for session in _family(arguments.id):
        asyncio.run(_store().verify(session))
        count = 0
        for _, request, wire in requests.replay(_entries(session)):
            count += 1
            if arguments.json:
                sys.stdout.buffer.write(wire.body(request) + b"\n")
        report = f"{session}: {count} requests rebuilt, and every digest matches."
        print(report, file=sys.stderr if arguments.json else sys.stdout)
    return 0
