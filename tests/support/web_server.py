"""Web servers on loopback: files from a folder, and git's own HTTP back end."""

import base64
import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        self.server.seen.append((self.requestline, self.headers))

    def log_message(self, *_):
        pass

    def body(self):
        if "Content-Length" in self.headers or "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for header in (*headers, ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.answer(200, self.body())


class GitRemote(Files):
    """Anyone may fetch. A push needs the password."""

    PASSWORD = "canary-password"

    def do_GET(self):
        body, (path, _, query) = self.body(), self.path.partition("?")
        wanted = "Basic " + base64.b64encode(f"dev:{self.PASSWORD}".encode()).decode()
        if "receive-pack" in self.path and self.headers.get("Authorization") != wanted:
            return self.answer(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        env = {
            "PATH": os.defpath,
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "dev",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        return self.answer(200, body, [line.split(": ", 1) for line in head.decode().split("\r\n")])

    do_POST = do_GET


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def serving(folder, handler=Files, *, address="127.0.0.1", tls=None):
    with _Server((address, 0), partial(handler, directory=str(folder))) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.port = [], server.server_port
        server.place = f"{address}:{server.port}"
        server.url = f"http{'s' if tls else ''}://{server.place}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
