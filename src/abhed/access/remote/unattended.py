"""`abhed run --server URL`."""

import asyncio
import signal
import sys
from argparse import Namespace
from shlex import quote

from abhed.access.cli.login import signed_in
from abhed.access.describe import describe, subject
from abhed.access.remote.session import RemoteSession, Status, attach
from abhed.core.entry import Entry
from abhed.core.events import EXIT_CODES, Action, Observation, Stopped
from abhed.core.text import one_line, printable, whole


def run_remotely(arguments: Namespace, prompt: str | None, piped: str) -> int:
    async def main() -> int:
        async with signed_in(arguments.server) as client:
            session = await attach(client, arguments)
            after, standing = len(await session.history()), (await session.status()).session
            if prompt is not None:
                await session.post("messages", {"text": whole(prompt), "data": piped})
            elif standing.status == "idle":
                await session.post("resume")
            return await _finish(
                session, await _watch(session, after, arguments.json), arguments.json
            )

    return asyncio.run(main())


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


async def _watch(session: RemoteSession, after: int, as_json: bool) -> Stopped:
    loop, told, asking = asyncio.get_running_loop(), set(), []
    stopped = Stopped("internal_error", "The server could not run it. Its operator's log says why.")

    def interrupt() -> None:
        """A second signal ends this process at once."""
        loop.remove_signal_handler(signal.SIGINT)
        loop.remove_signal_handler(signal.SIGTERM)
        asking.append(asyncio.create_task(session.post("interrupt")))

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, interrupt)
    async for item in session.follow(after, until_idle=True):
        if isinstance(item, Status):
            for each in (each for each in item.approvals if each.id not in told):
                told.add(each.id)
                what = f"{each.tool} {one_line(subject(each.arguments), 160)}"
                _say(f"Waiting for an approval at {session.client.url}/ for: {what}")
        elif isinstance(item, Entry):
            event = item.event
            stopped = event if isinstance(event, Stopped) else stopped
            if as_json:
                sys.stdout.buffer.write(item.to_json() + b"\n")
                sys.stdout.flush()
            elif isinstance(event, Action) or (isinstance(event, Observation) and not event.ok):
                _say(describe(event))
    return stopped


async def _finish(session: RemoteSession, stopped: Stopped, as_json: bool) -> int:
    if stopped.answer and not as_json:
        print(printable(stopped.answer) if sys.stdout.isatty() else stopped.answer, flush=True)
    path = await session.save_patch()
    _say(f"To take the changes: git apply {quote(str(path))}" if path else "Files changed: none")
    _say(f"Session {session.id}: {stopped.reason}. {stopped.detail}".rstrip())
    return EXIT_CODES[stopped.reason]
