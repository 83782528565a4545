"""A download mirror on loopback. A file's path is its upstream address without the scheme."""

import gzip
import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .etcd_release import ETCD_VERSION, etcd_release
from .images import tar_bytes
from .releases import NODE_PROGRAMS, binaries
from .settings import DEFAULT_KUBERNETES

STAND_IN = Path(__file__).resolve().with_name("yurthub_stand_in.py")


class Mirror:
    def __init__(self) -> None:
        self.requests: list[str] = []  # every path asked for, with its leading slash
        self._files: dict[str, bytes | Path] = {}

    def __enter__(self) -> "Mirror":
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def add(self, path: str, content: bytes | Path) -> None:
        """Serve one file, in place of any that had this path. Checksums are not updated."""
        self._files["/" + path.lstrip("/")] = content

    def add_kubernetes(self, version: str = DEFAULT_KUBERNETES) -> None:
        version = version.removeprefix("v")
        for name in NODE_PROGRAMS:
            program = binaries(version) / name
            path = f"dl.k8s.io/release/v{version}/bin/linux/amd64/{name}"
            self.add(path, program)
            self.add(f"{path}.sha256", hashlib.sha256(program.read_bytes()).hexdigest().encode())

    def add_etcd(self) -> None:
        for file in etcd_release().iterdir():
            self.add(f"github.com/etcd-io/etcd/releases/download/v{ETCD_VERSION}/{file.name}", file)

    def add_yurthub(self, tag: str, path: Path | str = STAND_IN) -> None:
        """Serve the program at `path` as a YurtHub release. The same program gives the same archive."""
        folder = f"github.com/openyurtio/openyurt/releases/download/{tag}"
        name = f"yurthub-{tag}-linux-amd64.tar.gz"
        members = {"linux-amd64/yurthub": Path(path).read_bytes()}
        archive = gzip.compress(tar_bytes(members), compresslevel=1, mtime=0)
        self.add(f"{folder}/{name}", archive)
        self.add(f"{folder}/sha256sums.txt", f"{hashlib.sha256(archive).hexdigest()}  {name}\n".encode())

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        mirror = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                mirror.requests.append(self.path)
                content = mirror._files.get(self.path)
                if content is None:
                    self.send_error(404)
                    return
                body = content.read_bytes() if isinstance(content, Path) else content
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                with suppress(ConnectionError):  # a cancelled download
                    self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                pass

        return Handler
