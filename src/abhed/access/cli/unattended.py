"""Runs one task with nobody there: the answer on stdout, progress and an account on stderr."""

import asyncio
import gc
import os
import signal
import sys

import uvloop

from abhed.access.describe import describe
from abhed.control.accounts import Account
from abhed.control.session import Session
from abhed.core.entry import Delta, Entry
from abhed.core.errors import SandboxError
from abhed.core.events import EXIT_CODES, Action, Boundary, Note, Observation, Reply, Stopped
from abhed.core.settings.schema import Config
from abhed.core.text import one_line, printable
from abhed.execution.launch import Launched
from abhed.runtime import record_sandbox_error
from abhed.sdk import connect

_QUIET_NOTES = ("setting", "role", "memory", "attachment", "changes", "need")
_COMMANDS_SHOWN = 5


def run_unattended(
    config: Config,
    launched: Launched,
    resume: str | None,
    prompt: str | None,
    piped: str,
    *,
    as_json: bool,
) -> int:
    async def main() -> int:
        async with connect(config, resume=resume, launched=launched) as session:
            for notice in (*config.warnings, *session.parts.sandbox.notices):
                _say(notice)
            printer = _Printer(session, as_json)
            session.subscribe(printer)
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGINT, session.interrupt, "interrupted")
            loop.add_signal_handler(signal.SIGTERM, session.interrupt, "shutdown")
            loop.add_signal_handler(signal.SIGHUP, session.interrupt, "shutdown")
            stopped = await session.run(prompt, data=piped)
        for note in session.parts.workspace.news():
            _say(note.text)
        printer.finish(stopped)
        return EXIT_CODES[stopped.reason]

    gc.freeze()
    gc.enable()
    return uvloop.run(main())


def end_without_sandbox(
    config: Config, resume: str | None, error: SandboxError, *, as_json: bool
) -> int:
    _say(str(error))
    for entry in uvloop.run(record_sandbox_error(config, resume, error)):
        if as_json:
            sys.stdout.buffer.write(entry.to_json() + b"\n")
    return EXIT_CODES["sandbox_error"]


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _Printer:
    def __init__(self, session: Session, as_json: bool) -> None:
        self._session, self._as_json, self._account = session, as_json, Account()

    def __call__(self, item: Entry | Delta) -> None:
        if isinstance(item, Delta):
            return
        self._account.add(item)
        try:
            if self._as_json:
                sys.stdout.buffer.write(item.to_json() + b"\n")
                sys.stdout.flush()
            elif self._is_news(item):
                _say("  " * item.envelope.session.count(".") + describe(item.event))
        except OSError:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            self._session.interrupt("shutdown", "The reader of the output went away.")

    def _is_news(self, entry: Entry) -> bool:
        match event := entry.event:
            case Action():
                return True
            case Reply():
                return bool(event.calls and event.text.strip())
            case Observation():
                return not event.ok
            case Note():
                return event.kind not in _QUIET_NOTES
            case _:
                return isinstance(event, Boundary)

    def finish(self, stopped: Stopped) -> None:
        if self._as_json:
            return
        account, folder = self._account, self._session.setup.folder
        if stopped.answer:
            print(printable(stopped.answer) if sys.stdout.isatty() else stopped.answer, flush=True)
        changed = [os.path.relpath(path, folder) for path in account.changed]
        _say(f"\nFiles changed: {one_line(', '.join(changed), 2000) or 'none'}")
        for command, code in list(account.commands.items())[-_COMMANDS_SHOWN:]:
            _say(f"Ran: {one_line(command, 100)} (exit code {code})")
        _say(account.tokens())
        _say(f"Session {self._session.id}: {stopped.reason}. {stopped.detail}".rstrip())
