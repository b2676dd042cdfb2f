"""The two ends of a relayed connection, one in the sandbox and one outside, and their joining."""

import asyncio
from contextlib import suppress
from typing import Protocol

from abhed.core.events import Json
from abhed.execution.executor.relay import WINDOW
from abhed.execution.sandbox import Sandbox

_LINGER = 5


class Pipe(Protocol):
    async def read(self) -> bytes:
        """Empty at the end. A connection that broke raises OSError."""

    async def write(self, data: bytes) -> None: ...

    def write_eof(self) -> None: ...


class Inside:
    """A socket of the executor's. What it holds is bounded, whatever the executor sends."""

    def __init__(self, sandbox: Sandbox, op: str, **arguments: object) -> None:
        self._received, self._credit = bytearray(), WINDOW
        self._ready = self._eof = self._broken = self._shut = False
        self._changed = asyncio.Event()
        self._stream = sandbox.open(op, b"", self._on_frame, **arguments)
        self._stream.ended.add_done_callback(lambda _: self._changed.set())

    def _on_frame(self, head: Json, data: bytes) -> None:
        if len(self._received) + len(data) > WINDOW:
            self._stream.cancel()
            return
        self._received += data
        self._credit += head.get("credit", 0)
        self._ready = True
        self._eof |= bool(head.get("eof"))
        self._broken |= bool(head.get("broken"))
        self._changed.set()

    async def _change(self) -> None:
        if self._stream.ended.done():
            raise ConnectionResetError
        self._changed.clear()
        await self._changed.wait()

    async def ready(self) -> None:
        while not self._ready:
            await self._change()

    async def read(self) -> bytes:
        while not (self._received or self._eof):
            await self._change()
        data, self._received = bytes(self._received), bytearray()
        if data:
            self._stream.send(credit=len(data))
        return data

    async def write(self, data: bytes) -> None:
        while data:
            if self._broken or self._stream.ended.done():
                raise BrokenPipeError
            if self._credit <= 0:
                await self._change()
                continue
            part, data = data[: self._credit], data[self._credit :]
            self._credit -= len(part)
            self._stream.send(part)

    def write_eof(self) -> None:
        if not self._shut:
            self._shut = True
            self._stream.send(eof=True)

    async def delivered(self) -> None:
        """Wait until all that was written has been passed on."""
        while self._credit < WINDOW and not (self._broken or self._stream.ended.done()):
            await self._change()

    async def finish(self) -> None:
        """End the output. Closing with input unread would reset the peer before it has read."""
        self.write_eof()
        await self.delivered()
        async with asyncio.timeout(_LINGER):
            while await self.read():
                pass

    def close(self) -> None:
        self._stream.cancel()


class Outside:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self._writer = reader, writer

    async def read(self) -> bytes:
        return await self.reader.read(WINDOW)

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise BrokenPipeError
        self._writer.write(data)
        await self._writer.drain()

    def write_eof(self) -> None:
        if not self._writer.is_closing() and self._writer.can_write_eof():
            # A peer that has gone may still have an answer waiting to be read.
            with suppress(OSError):
                self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


async def _copy(source: Pipe, sink: Pipe, data: bytes = b"") -> None:
    while data := data or await source.read():
        try:
            await sink.write(data)
        except OSError:
            # The sink may have answered before it closed. The other direction delivers that.
            return
        data = b""
    sink.write_eof()


async def join(inside: Inside, outside: Outside, early: bytes = b"") -> None:
    """Copy both ways until both have ended. `early` was already read from the inside."""
    directions = [
        asyncio.create_task(_copy(inside, outside, early)),
        asyncio.create_task(_copy(outside, inside)),
    ]
    try:
        await asyncio.gather(*directions)
        await inside.delivered()
    finally:
        for direction in directions:
            direction.cancel()
