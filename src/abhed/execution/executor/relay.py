"""Carries connections on the sandbox's loopback over the channel, and reads none of their bytes.

Each side may have WINDOW bytes on the way, and gets credit back as the other passes them on.
"""

from __future__ import annotations

import _socket
import errno
import os
import sys
from contextlib import suppress
from itertools import count

from .hub import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

WINDOW = 1 << 18
MOST_CONNECTIONS = 256
"""At once. More wait in the listener's backlog."""

_numbers = count(1)
_accepted: dict[int, _socket.socket] = {}
_pumps: set[_Pump] = set()
_paused: list[Callable[[], None]] = []


def _socket_for(address: str) -> _socket.socket:
    made = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
    made.setblocking(False)
    made.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    return made


def _resume() -> None:
    while _paused:
        _paused.pop()()


class _Pump:
    def __init__(self, stream: Stream, peer: _socket.socket) -> None:
        self._stream, self._peer = stream, peer
        # The hub watches a descriptor in one direction only.
        self._out = os.dup(peer.fileno())
        self._credit, self._pending = WINDOW, bytearray()
        self._reading = self._writing = self._expecting = True
        _pumps.add(self)
        stream.on_frame = self._on_frame
        stream.hub.watch(peer.fileno(), self._read)

    def _on_frame(self, head: dict[str, Any], data: bytes) -> None:
        if head.get("cancel"):
            self._close(reset=True)
        elif "credit" in head:
            self._credit += head["credit"]
            if self._reading:
                self._stream.hub.watch(self._peer.fileno(), self._read)
        elif self._writing:
            self._pending += data
            self._expecting = not head.get("eof")
            self._write()

    def _read(self) -> None:
        try:
            chunk = self._peer.recv(self._credit)
        except BlockingIOError:
            return
        except OSError:
            self._close()
            return
        self._credit -= len(chunk)
        self._reading = bool(chunk)
        self._stream.send(chunk, eof=not chunk)
        if not (chunk and self._credit):
            self._stream.hub.unwatch(self._peer.fileno())
        if not (self._reading or self._writing):
            self._close()

    def _write(self) -> None:
        try:
            if self._pending:
                sent = self._peer.send(self._pending)
                del self._pending[:sent]
                self._stream.send(credit=sent)
            if not (self._pending or self._expecting):
                self._writing = False
                self._peer.shutdown(_socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:
            # What the peer sent before it went is still to be read.
            self._pending.clear()
            self._writing = False
            self._stream.send(broken=True)
        if self._pending:
            self._stream.hub.watch(self._out, self._write, write=True)
        else:
            self._stream.hub.unwatch(self._out)
        if not (self._reading or self._writing):
            self._close()

    def _close(self, *, reset: bool = False) -> None:
        self._stream.hub.unwatch(self._peer.fileno())
        self._stream.hub.unwatch(self._out)
        if reset and self._writing:
            # A transfer that was cut short must not look complete.
            linger = b"".join(n.to_bytes(4, sys.byteorder) for n in (1, 0))
            with suppress(OSError):
                self._peer.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, linger)
        os.close(self._out)
        self._peer.close()
        _pumps.discard(self)
        self._stream.end()
        _resume()


def listen(stream: Stream, data: bytes, address: str, port: int) -> None:
    """Announce each connection by a number, for `take`."""
    listener, hub = _socket_for(address), stream.hub
    try:
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(1024)
    except OSError:
        listener.close()
        raise

    def watch() -> None:
        if listener.fileno() >= 0:
            hub.watch(listener.fileno(), accept)

    def accept() -> None:
        if len(_accepted) + len(_pumps) < MOST_CONNECTIONS:
            try:
                fd = listener._accept()[0]  # type: ignore[attr-defined]
            except OSError as error:
                if error.errno != errno.EMFILE:
                    return
            else:
                peer = _accepted[number := next(_numbers)] = _socket.socket(fileno=fd)
                peer.setblocking(False)
                stream.send(accepted=number)
                return
        hub.unwatch(listener.fileno())
        _paused.append(watch)

    def cancel(head: dict[str, Any], data: bytes) -> None:
        hub.unwatch(listener.fileno())
        listener.close()
        stream.end()

    stream.on_frame = cancel
    watch()
    stream.send(ready=True)


def take(stream: Stream, data: bytes, number: int) -> None:
    _Pump(stream, _accepted.pop(number))


def dial(stream: Stream, data: bytes, address: str, port: int) -> None:
    if len(_pumps) >= MOST_CONNECTIONS * 3 // 2:
        raise OSError(errno.EMFILE, "Too many connections")
    peer, hub = _socket_for(address), stream.hub

    def give_up(code: int) -> None:
        hub.unwatch(peer.fileno())
        peer.close()
        stream.end(error=os.strerror(code), errno=code)

    def connected() -> None:
        code = peer.connect_ex((address, port))
        if code in (errno.EINPROGRESS, errno.EALREADY):
            hub.watch(peer.fileno(), connected, write=True)
        elif code not in (0, errno.EISCONN):
            give_up(code)
        else:
            try:
                _Pump(stream, peer)
            except OSError:
                give_up(errno.EMFILE)
            else:
                stream.send(ready=True)

    stream.on_frame = lambda head, data: give_up(errno.ECANCELED)
    connected()
