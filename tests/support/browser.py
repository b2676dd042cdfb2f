"""Real Chromium, and a proxy in front of the server that can lose its connections."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from playwright.sync_api import sync_playwright

from tests.support.programs import program

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def signed_in(context, client):
    """Give a browser context the cookie of a client's user."""
    address = f"{str(client.base_url).rstrip('/')}/v1/auth/session"
    assert context.request.post(address, data={"token": client.token}).ok
    return context


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.upstream, self.connections = ("127.0.0.1", upstream_port), set()
        self.down, self.refused = False, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @contextmanager
    def outage(self):
        """Cut every connection, and answer 502 until the block ends."""
        self.down, self.refused = True, 0
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        try:
            yield
        finally:
            self.down = False


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.add(self.request)
        with suppress(OSError):
            if self.server.down:
                self.server.refused += b"/stream" in self.request.recv(65536)
                self.request.sendall(b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n")
                return
            with socket.create_connection(self.server.upstream) as upstream:
                threading.Thread(target=_pour, args=(upstream, self.request), daemon=True).start()
                _pour(self.request, upstream)

    def finish(self):
        self.server.connections.discard(self.request)


def _pour(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while piece := source.recv(65536):
            sink.sendall(piece)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
