"""A download mirror on loopback. A file's path is its upstream address without the scheme."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from nodes.releases import DEFAULT_CNI_PLUGINS, DEFAULT_CONTAINERD, DEFAULT_RUNC, HELM

from . import charts
from .etcd_release import ETCD_VERSION, etcd_release
from .images import Image, layer_and_config, tar_bytes
from .openyurt import STAND_IN, hub_program
from .releases import NODE_PROGRAMS, binaries
from .rootfs import rootfs
from .settings import DEFAULT_KUBERNETES

CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
OCI = "application/vnd.oci.image"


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

    def add_etcd_program(self, version: str, program: Path) -> None:
        """A release of another version, with only `etcd` in it."""
        folder, stem = f"github.com/etcd-io/etcd/releases/download/{version}", f"etcd-{version}-linux-amd64"
        self._release(folder, f"{stem}.tar.gz", _packed({f"{stem}/etcd": program.read_bytes()}), "SHA256SUMS")

    def add_yurthub(self, tag: str, path: Path | str = STAND_IN) -> None:
        """Serve the program at `path` as a YurtHub release. The same program gives the same archive."""
        folder = f"github.com/openyurtio/openyurt/releases/download/{tag}"
        name = f"yurthub-{tag}-linux-amd64.tar.gz"
        self._release(
            folder, name, _packed({"linux-amd64/yurthub": hub_program(tag, path)}), "sha256sums.txt"
        )

    def add_runtime(self, containerd: str = DEFAULT_CONTAINERD, folder: Path | None = None) -> None:
        """Debian's programs as the releases that Nodeyard installs. `folder` holds another containerd."""
        runc, cni_plugins = DEFAULT_RUNC, DEFAULT_CNI_PLUGINS
        root, github = rootfs(), "github.com/{}/releases/download/{}".format
        programs = {
            f"bin/{one}": ((folder or root / "usr/bin") / one).read_bytes() for one in CONTAINERD_PROGRAMS
        }
        name = f"containerd-static-{containerd[1:]}-linux-amd64.tar.gz"
        self._release(
            github("containerd/containerd", containerd), name, _packed(programs), f"{name}.sha256sum"
        )
        program = (root / "usr/sbin/runc").read_bytes()
        self._release(github("opencontainers/runc", runc), "runc.amd64", program, "runc.sha256sum")
        plugins = {f"./{path.name}": path.read_bytes() for path in (root / "usr/lib/cni").iterdir()}
        name = f"cni-plugins-linux-amd64-{cni_plugins}.tgz"
        self._release(
            github("containernetworking/plugins", cni_plugins), name, _packed(plugins), f"{name}.sha256"
        )

    def add_k3s(self, version: str, program: bytes) -> None:
        self._release(
            f"github.com/k3s-io/k3s/releases/download/{version}", "k3s", program, "sha256sum-amd64.txt"
        )

    def add_helm(self) -> None:
        name = f"helm-{HELM}-linux-amd64.tar.gz"
        archive = _packed({"linux-amd64/helm": charts.helm().read_bytes()})
        self._release("get.helm.sh", name, archive, f"{name}.sha256sum")

    def add_charts(self, repository: str, *archives: bytes) -> None:
        """Serve these charts as the whole of a repository."""
        folder, entries = repository.removeprefix("https://"), defaultdict(list)
        for archive in archives:
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                about = files.extractfile(
                    min((one for one in files.getnames() if "Chart.yaml" in one), key=len)
                )
                found = yaml.safe_load(about)
            name = f"{found['name']}-{found['version']}.tgz"
            self.add(f"{folder}/{name}", archive)
            digest = hashlib.sha256(archive).hexdigest()
            entries[found["name"]].append({"version": found["version"], "urls": [name], "digest": digest})
        self.add(f"{folder}/index.yaml", json.dumps({"entries": entries}).encode())

    def add_chart_to_registry(self, name: str, archive: bytes) -> None:
        registry, _, rest = name.partition("/")
        repository, _, tag = rest.rpartition(":")
        base, digest = f"{registry}/v2/{repository}", f"sha256:{hashlib.sha256(archive).hexdigest()}"
        kind = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
        layer = {"mediaType": kind, "digest": digest, "size": len(archive)}
        self.add(f"{base}/blobs/{digest}", archive)
        self.add(f"{base}/manifests/{tag}", json.dumps({"schemaVersion": 2, "layers": [layer]}).encode())

    def add_image(self, image: Image, architectures: tuple[str, ...] = ("amd64",)) -> None:
        """Under each of its tags, at the paths that a registry has."""
        for name in image[0]:
            registry, _, rest = name.replace("docker.io/", "registry-1.docker.io/").partition("/")
            repository, _, tag = rest.rpartition(":")
            base = f"{registry}/v2/{repository}"
            listed = [self._add_manifest(base, image, architecture) for architecture in architectures]
            self.add(
                f"{base}/manifests/{tag}", json.dumps({"schemaVersion": 2, "manifests": listed}).encode()
            )

    def _add_manifest(self, base: str, image: Image, architecture: str) -> dict[str, object]:
        def part(folder: str, kind: str, content: bytes) -> dict[str, object]:
            digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
            self.add(f"{base}/{folder}/{digest}", content)
            return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(content)}

        layer, config = layer_and_config(image, architecture)
        manifest = {
            "schemaVersion": 2,
            "config": part("blobs", "config.v1+json", config),
            "layers": [part("blobs", "layer.v1.tar", layer)],
        }
        listed = part("manifests", "manifest.v1+json", json.dumps(manifest).encode())
        return listed | {"platform": {"os": "linux", "architecture": architecture}}

    def _release(self, folder: str, name: str, content: bytes, checksums: str) -> None:
        self.add(f"{folder}/{name}", content)
        self.add(f"{folder}/{checksums}", f"{hashlib.sha256(content).hexdigest()}  {name}\n".encode())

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


def _packed(files: dict[str, bytes]) -> bytes:
    return gzip.compress(tar_bytes(files), compresslevel=1, mtime=0)
