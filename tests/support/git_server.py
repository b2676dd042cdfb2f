"""Git's own smart HTTP back end on loopback, behind a password."""

import os
import subprocess
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.command import git

USER, PASSWORD = "someone", "canary-git-password"


class GitServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.paths, self.redirect = [], None
        root.mkdir()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add(self, name, files):
        """Returns the repository's folder."""
        (folder := self.root / name).mkdir(parents=True)
        for path, text in files.items():
            (folder / path).write_text(text)
        git(folder, "init", "-qb", "main")
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "First")
        return folder


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        server.paths.append(path)
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        expected = f"Basic {b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"
        if server.redirect:
            head = f"302 Found\r\nLocation: {server.redirect}{self.path}\r\n\r\n".encode()
        elif self.headers["authorization"] != expected:
            head = b'401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n'
        else:
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(server.root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": USER,
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers["content-type"] or "",
            }
            done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
            head = b"200 OK\r\n" + done.stdout
        self.wfile.write(b"HTTP/1.0 " + head)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
