"""A scripted model behind a real HTTP server that speaks streaming Chat Completions."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_ids = count(1)


@dataclass
class Turn:
    """One reply. `calls` holds (tool, arguments); a string of arguments goes out as it is."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None
    piece: int = 0
    """Stream text in pieces of this size."""
    pause: float = 0
    """Seconds between chunks."""


@dataclass
class Raw:
    """A response given byte for byte. `body` may be an iterable of chunks."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def call(tool, /, **arguments):
    return Turn(calls=[(tool, arguments)])


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


def together(*turns):
    return Turn(calls=[each for turn in turns for each in turn.calls])


def sse(chunk):
    return f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n".encode()


def prompt_tokens(body):
    return len(json.dumps([body.get("tools"), body["messages"]], ensure_ascii=False)) // 4


def chunks(turn, body):
    def delta(finish=None, **fields):
        return sse({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})

    for name, text in (("reasoning_content", turn.reasoning), ("content", turn.text)):
        size = turn.piece or len(text) or 1
        yield from (delta(**{name: text[at : at + size]}) for at in range(0, len(text), size))
    for index, (tool, arguments) in enumerate(turn.calls):
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": tool, "arguments": written}
        yield delta(tool_calls=[{"index": index, "id": f"c{next(_ids):08d}", "function": function}])
    yield delta(turn.finish or ("tool_calls" if turn.calls else "stop"))
    output = min(len(turn.text + str(turn.calls)) // 4 + 1, body.get("max_tokens") or 1 << 30)
    usage = {"prompt_tokens": prompt_tokens(body), "completion_tokens": output}
    yield sse({"choices": [], "usage": usage})
    yield sse("[DONE]")


class ModelServer(ThreadingHTTPServer):
    """Answers from `script`, then from `otherwise`.

    An item is a Turn, a Raw, a string (a final answer), or a function from the body to one.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.otherwise = [], "Done."
        self.pages = {"/v1/models": {"data": [{"id": "scripted", "owned_by": "tests"}]}}
        """What GET returns, by path."""
        self.requests, self.raw_requests, self.headers = [], [], []
        self.hung_up = threading.Event()
        """Set when a client closes its connection during a reply."""
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def play(self, *items):
        self.script += items

    def results(self):
        """The tool results in the last request, as the model saw them."""
        messages = self.requests[-1]["messages"]
        return [message["content"] for message in messages if message["role"] == "tool"]

    def next_item(self, raw, headers):
        body = json.loads(raw)
        with self._lock:
            self.requests.append(body)
            self.raw_requests.append(raw)
            self.headers.append(headers)
            item = self.script.pop(0) if self.script else self.otherwise
        item = item(body) if callable(item) else item
        return Turn(item) if isinstance(item, str) else item, body

    def handle_error(self, request, client_address):
        import sys

        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        page = self.server.pages.get(self.path)
        body = json.dumps(page or {"error": {"message": "not found"}}).encode()
        self._send(Raw(body, 200 if page else 404, {"Content-Type": "application/json"}))

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(raw := self.rfile.read(size)) < size:
            raise ConnectionError
        item, body = self.server.next_item(raw, self.headers)
        if isinstance(item, Raw):
            self._send(item)
        elif item.pause:
            self._send(Raw(chunks(item, body)), item.pause)
        else:
            self._send(Raw(b"".join(chunks(item, body))))

    def _send(self, raw, pause=0):
        self.send_response(raw.status)
        kind = "text/event-stream" if raw.status == 200 else "application/json"
        for name, value in ({"Content-Type": kind} | raw.headers).items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            for chunk in filter(None, [raw.body] if isinstance(raw.body, bytes) else raw.body):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                if pause and self.server.closing.wait(pause):
                    return
            self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            self.server.hung_up.set()
            raise

    def log_message(self, *arguments):
        pass
