"""Servers on loopback that are slow or silent, and a run's cancel without a run."""

import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provisioning.engine.interruptions import Cancelled
from provisioning.remote import transfers, waiting


@contextmanager
def silent_server():
    """Takes connections, and neither reads nor writes. Gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


class SlowServer:
    """Sends any file at 1 KiB/s, or nothing at all. Checksums and S3's bookkeeping are answered at once."""

    def __init__(self, *, silent=False):
        self.silent, self.downloads, self.hung_up, self.aborted = silent, 0, 0, 0
        self._closed = threading.Event()

    def __enter__(self):
        slow = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if self.path.endswith(".sha256"):
                    self.answer(b"0" * 64)
                elif "uploads" in self.path:
                    self.answer(b"<ListMultipartUploadsResult/>")
                else:
                    slow.downloads += 1
                    slow._closed.wait() if slow.silent else self.trickle()

            def do_POST(self):
                self.answer(b"<Result><UploadId>1</UploadId></Result>")

            def do_PUT(self):
                while not slow._closed.wait(0.25):
                    self.rfile.read(0 if slow.silent else 256)

            def do_DELETE(self):
                slow.aborted += 1
                self.answer(b"")

            def answer(self, body, length=0):
                self.send_response(200)
                self.send_header("Content-Length", str(length or len(body)))
                self.end_headers()
                self.wfile.write(body)

            def trickle(self):
                self.answer(b"", 3 << 20)
                with suppress(OSError):
                    while not slow._closed.wait(0.25):
                        self.wfile.write(bytes(256))
                slow.hung_up += 1

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()


class Recorder(waiting.Supervisor):
    def __init__(self, seconds):
        self.lines, self._cancel_at = [], time.monotonic() + seconds

    def raise_if_interrupted(self):
        if time.monotonic() >= self._cancel_at:
            raise Cancelled

    def log(self, line):
        self.lines.append(line)


@contextmanager
def cancelled_after(seconds):
    with waiting.supervised_by(recorder := Recorder(seconds)):
        yield recorder


def hurry(monkeypatch, window=3):
    monkeypatch.setattr(waiting, "GRACE_SECONDS", 0.3)
    monkeypatch.setattr(transfers, "FIRST_REPORT_SECONDS", 0.1)
    monkeypatch.setattr(transfers, "RATE_WINDOW_SECONDS", window)
