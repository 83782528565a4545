"""An apt repository of small packages that the test makes up, served on the lab's bridge."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .host import Host
from .network import GATEWAY
from .system import run, write

ASKS_FOR_A_REBOOT = "touch /run/reboot-required; echo $DPKG_MAINTSCRIPT_PACKAGE >>/run/reboot-required.pkgs"


class _Quiet(SimpleHTTPRequestHandler):
    def send_head(self):
        del self.headers["If-Modified-Since"]  # a test changes the index several times in a second
        return super().send_head()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        write(folder / "Packages", "")

    def __enter__(self) -> "Repository":
        self._server = ThreadingHTTPServer((GATEWAY, 0), partial(_Quiet, directory=self.folder))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def publish(self, name: str, version: str, *, postinst: str = "", fields: str = "") -> Path:
        tree, package = self.folder / f"{name}-{version}", self.folder / f"{name}_{version}.deb"
        control = f"Package: {name}\nVersion: {version}\n{fields}"
        control += "Architecture: all\nMaintainer: lab\nDescription: lab\n"
        write(tree / "DEBIAN/control", control)
        write(tree / "DEBIAN/postinst", f"#!/bin/sh\n{postinst}\n", 0o755)
        run("dpkg-deb", "-Znone", "--root-owner-group", "--build", tree, package)
        content = package.read_bytes()
        with (self.folder / "Packages").open("a") as index:
            digest = hashlib.sha256(content).hexdigest()
            index.write(f"{control}Filename: ./{package.name}\nSize: {len(content)}\nSHA256: {digest}\n\n")
        return package

    def install_on(self, host: Host, *names: str) -> None:
        """Give the host this repository, and version 1 of these packages."""
        source = f"deb [trusted=yes] http://{GATEWAY}:{self._server.server_port}/ ./\n"
        host.write("/etc/apt/sources.list.d/lab.list", source)
        for name in names:
            package = self.folder / f"{name}_1.deb"
            host.write(
                f"/var/tmp/{name}.deb",
                (package if package.exists() else self.publish(name, "1")).read_bytes(),
            )
        host.sh("dpkg --install " + " ".join(f"/var/tmp/{name}.deb" for name in names))


def version_of(host: Host, package: str) -> str:
    return host.sh(f"dpkg-query --show --showformat '${{Version}}' {package} 2>/dev/null || true")
