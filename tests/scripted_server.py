"""An OpenAI-compatible server on loopback, whose answers and failures a test scripts."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Killed clients drop their connections."""


@contextmanager
def serving(handle, spaces_first=0, port=0):
    """Serve `handle(request, body) -> (status, content, headers)`, and yield the root URL.

    `spaces_first` are dripped before the answer to each POST, as OpenRouter does while it works.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content, headers = handle(self, body)
            payload = content if isinstance(content, bytes) else json.dumps(content).encode()
            spaces = spaces_first if self.command == "POST" else 0
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | headers).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(spaces + len(payload)))
            self.end_headers()
            with suppress(OSError):
                for _ in range(spaces):
                    self.wfile.write(b" ")
                    time.sleep(0.02)
                self.wfile.write(payload if self.command != "HEAD" else b"")

        do_GET = do_POST = do_HEAD = answer

        def log_message(self, *arguments):
            pass

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}, {}


def failure(status, message="failed", **headers):
    return status, {"error": {"message": message}}, headers


class ChatServer:
    """`reply(body)` returns the reply's text, or what `completion` or `failure` returns."""

    def __init__(
        self, reply, *, owner="someone", models=("base",), adapters=(), delay=0, slots=999
    ):
        self.reply, self.delay = reply, delay
        self.models = list(models)
        self._owner, self._adapters = owner, adapters
        self._slots, self._lock = threading.Semaphore(slots), threading.Lock()
        self.bodies, self.keys = [], set()
        self.in_flight = self.most_in_flight = 0

    def __enter__(self):
        self._serving = serving(self._handle)
        self.url = self._serving.__enter__() + "/v1"
        return self

    def __exit__(self, *error):
        self._serving.__exit__(*error)

    def model(self, name="base", **changes):
        return {"name": name, "base_url": self.url, **changes}

    def _handle(self, request, body):
        if request.path == "/v1/models":
            return (
                200,
                {"data": [{"id": name, "owned_by": self._owner} for name in self.models]},
                {},
            )
        if request.path == "/lora-adapters":
            return 200, [{"id": n, "path": path} for n, path in enumerate(self._adapters)], {}
        if request.path != "/v1/chat/completions":
            return failure(404, "no such page")
        with self._lock:
            self.bodies.append(body := json.loads(body))
            self.keys.add(request.headers["Authorization"])
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            with self._slots:
                time.sleep(self.delay)
                answer = self.reply(body)
        finally:
            with self._lock:
                self.in_flight -= 1
        return completion(answer) if isinstance(answer, str) else answer
