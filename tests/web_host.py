"""A web server of pictures on loopback, which can be slow or unwilling."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebHost(ThreadingHTTPServer):
    """`answers` has a list for each target, whose last entry repeats. An entry is a body, a status, a status and
    headers, or a function that is given the handler.
    """

    request_queue_size = 256

    def __init__(self, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.delay = delay
        self.answers = {}
        self.agents = set()
        self.times = defaultdict(list)  # of the requests for each target
        self.lock = threading.Lock()
        self.at_once = self.most_at_once = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


def trickling(body, seconds):
    """Make an answer that sends its body in twenty pieces, spread over this time."""

    def answer(handler):
        handler.begin(200, {"Content-Length": len(body)})
        for piece in range(20):
            handler.wfile.write(body[len(body) * piece // 20 : len(body) * (piece + 1) // 20])
            time.sleep(seconds / 20)

    return answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        host = self.server
        with host.lock:
            host.times[self.path].append(time.monotonic())
            host.agents.add(self.headers["User-Agent"])
            host.at_once += 1
            host.most_at_once = max(host.most_at_once, host.at_once)
        time.sleep(host.delay)
        with host.lock:
            host.at_once -= 1
            answers = host.answers.get(self.path, [404])
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if callable(answer):
            self.close_connection = True
            with suppress(OSError):
                answer(self)
        elif isinstance(answer, bytes):
            self.begin(200, {"Content-Length": len(answer)})
            self.wfile.write(answer)
        else:
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            self.begin(status, {"Content-Length": 0, **headers})

    def do_PUT(self):
        """Accept any write, as an object store that ignores conditions does."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self.begin(200, {"Content-Length": 0, "ETag": '"any"'})

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
