"""`!command`: run as the user, outside the sandbox, and put on record."""

import asyncio
import codecs
import os
import signal
from contextlib import suppress
from subprocess import DEVNULL, STDOUT

from abhed.access.terminal.activity import Activity, Running
from abhed.control.session import Session
from abhed.core.errors import AbhedError
from abhed.core.events import Action, Note
from abhed.core.text import shorten, without_escapes

KEPT = 8000
"""Characters from each end of the output that the model is shown."""
_LINGER_SECONDS = 0.2


async def run_as_user(session: Session, command: str, activity: Activity) -> None:
    if not command or "\0" in command:
        raise AbhedError("Give a command after the !, as in: !git status")
    await session.note(Note("shell", f"The user runs: {command}", data={"command": command}))
    running = Running(Action("", "bash", {"command": command}), begun=True)
    activity.calls[session.id, ""] = running
    activity.enter("Running")
    head, size, code = "", 0, -signal.SIGKILL.value

    async def collect(stream: asyncio.StreamReader) -> None:
        nonlocal head, size
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while data := await stream.read(1 << 16):
            running.add(text := decoder.decode(data))
            head, size = (head + text)[:KEPT], size + len(text)

    # A pipe of our own: asyncio would wait for every process that inherits one of its pipes.
    stream, (source, sink) = asyncio.StreamReader(), os.pipe()
    pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(stream), os.fdopen(source, "rb")
    )
    collecting = asyncio.create_task(collect(stream))
    try:
        with open(sink, "wb"):
            process = await asyncio.create_subprocess_exec(
                os.environ.get("SHELL") or "sh",
                *("-c", command),
                cwd=session.parts.config.folder,
                stdin=DEVNULL,
                stdout=sink,
                stderr=STDOUT,
                start_new_session=True,
            )
        try:
            code = await process.wait()
            # Something that it left in the background may keep the pipe open.
            await asyncio.wait([collecting], timeout=_LINGER_SECONDS)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    finally:
        collecting.cancel()
        pipe.close()
        del activity.calls[session.id, ""]
        tail = running.output[len(running.output) - min(size - len(head), len(running.output)) :]
        cut = size - len(head) - len(tail)
        output = head + (f"\n[… {cut:,} characters cut …]\n" if cut else "") + tail
        said = f"The user ran `{shorten(command, 2000)}` outside the sandbox. Exit code {code}."
        data = {"command": command, "code": code}
        await session.note(Note("shell", said, True, without_escapes(output), data))
