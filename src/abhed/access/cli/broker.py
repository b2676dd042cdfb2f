"""`abhed broker`: runs the egress broker, sets it up, and reads its audit log."""

import asyncio
import re
import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from abhed.core.errors import AbhedError, SettingsError, missing_extra
from abhed.core.events import Note
from abhed.core.home import write_private
from abhed.core.text import printable
from abhed.egress.audit import Audit
from abhed.egress.settings import NAME, Broker, load

_STARTER = """\
version = 1
address = "0.0.0.0"
port = 8443
# search_url = "http://127.0.0.1:8888/search"

[tenants.local]
# Names given to `abhed broker issue`.
clients = []
# Nothing passes until it is listed, as in { host = "docs.python.org", path = "/3" }.
allow = []
"""
_DAYS = 825


def define_broker(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", default="broker.toml", help="its settings")
    verbs = parser.add_subparsers(dest="verb", title="with no verb it serves; the verbs are")
    init = verbs.add_parser("init", help="write settings, a CA and the broker's certificate")
    init.add_argument("--host", action="append", required=True, help="a name that workers use")
    issue = verbs.add_parser("issue", help="write NAME.pem, a worker's certificate and key")
    issue.add_argument("name", metavar="NAME")
    issue.add_argument("--days", type=int, default=_DAYS)
    issue.add_argument("--host", action="append", default=[], help="renew the broker's own")
    log = verbs.add_parser("log", help="show the audit log")
    log.add_argument("--json", action="store_true", help="one record a line, with its headers")
    verbs.add_parser("body", help="print a stored body").add_argument("digest", metavar="DIGEST")
    verbs.add_parser("verify", help="check that the audit log is whole and unchanged")


def broker(arguments: Namespace) -> int:
    try:
        if arguments.verb in ("init", "issue"):
            _certify(arguments)
        elif arguments.verb:
            asyncio.run(_read(load(arguments.config), arguments))
        else:
            asyncio.run(_serve(load(arguments.config)))
    except ModuleNotFoundError as error:
        raise missing_extra("airgap", error.name) from None
    return 0


def _certify(arguments: Namespace) -> None:
    from abhed.egress.certificates import AUTHORITY, issue, make_authority

    config = Path(arguments.config)
    folder, first = config.parent, arguments.verb == "init"
    name = "broker" if first else arguments.name
    if not re.fullmatch(NAME, name):
        raise SettingsError("Name a worker with letters, digits, `_`, `.` and `-`.")
    target = folder / f"{name}.pem"
    for path in (target, config, folder / AUTHORITY) if first else (target,):
        if path.exists():
            raise SettingsError(f"{path} exists already. Move it away to make a new one.")
    try:
        if first:
            make_authority(folder)
        write_private(
            target, issue(folder, name, _DAYS if first else arguments.days, arguments.host)
        )
        if first:
            write_private(config, _STARTER.encode())
    except OSError as error:
        raise SettingsError(f"Cannot write to {folder}: {error.strerror}.") from None
    if first:
        print(f"Wrote {config}, which allows nothing yet. Next: abhed broker issue WORKER")
    else:
        print(f"Wrote {target}. A worker needs it and {AUTHORITY}, and its name under clients.")


async def _serve(settings: Broker) -> None:
    from abhed.egress.server import serving

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(settings) as port:
        print(f"Listening on {settings.address}:{port}", flush=True)
        await stop.wait()


async def _read(settings: Broker, arguments: Namespace) -> None:
    state = Path(settings.state)
    # A tenant that has left the settings keeps its log.
    names = {*settings.tenants, *(path.parent.name for path in state.glob("*/heads"))}
    for name in sorted(names):
        audit = Audit(state, name)
        if arguments.verb == "verify":
            print(f"{name}: {await audit.verify()} records, whole and unchanged.")
        elif arguments.verb == "log":
            await _show(audit, arguments.json)
        elif (body := await audit.bodies.get(arguments.digest)) is not None:
            shown = sys.stdout.isatty()
            sys.stdout.buffer.write(
                printable(body.decode(errors="replace")).encode() if shown else body
            )
            return
    if arguments.verb == "body":
        raise AbhedError("No body has that digest. `abhed broker log` shows them.")


async def _show(audit: Audit, as_json: bool) -> None:
    async for entry in audit.entries():
        on, event = entry.envelope, entry.event
        if as_json:
            record = msgspec.to_builtins(on) | msgspec.to_builtins(event)
            print(msgspec.json.encode(record).decode())
        elif isinstance(event, Note):
            words = (on.tenant, on.actor, event.kind, event.text, event.data.get("body", ""))
            print(printable(f"{on.time:%Y-%m-%d %H:%M:%S}  {'  '.join(words)}".rstrip()))
