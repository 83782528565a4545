"""Downloading binaries from upstream or a mirror, verifying their checksums, and caching them locally."""

import hashlib
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import requests

from provisioning.errors import Failure, Transient
from provisioning.remote.download_lock import download_lock
from provisioning.remote.transfers import PIECE, Transfer

MAX_BYTES = 1024**3
TIMEOUTS = (10, 60)  # connect and read; a stalled download fails the minimum rate before a read times out
CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
CNI_PLUGINS = ("bandwidth", "bridge", "firewall", "host-local", "loopback", "portmap", "ptp", "tuning")
MIRROR_REMEDY = (
    "Check that the version exists and that the worker can reach the download server. "
    "You can also set NODEYARD_MIRROR_URL to a mirror, or load a bundle with `nodeyard load-bundle`."
)
SLOW_REMEDY = (
    "Check the worker's connection to that server. "
    "You can also set NODEYARD_MIRROR_URL to a faster mirror, or load a bundle with `nodeyard load-bundle`."
)


@dataclass(frozen=True)
class Artifact:
    title: str
    location: str  # the upstream URL without https://, which is also the path on a mirror
    checksums: str
    member: str = ""  # the file to extract, if the download is an archive


def kubernetes(program: str, version: str, architecture: str) -> Artifact:
    location = f"dl.k8s.io/release/{version}/bin/linux/{architecture}/{program}"
    return Artifact(f"{program} {version}", location, f"{location}.sha256")


def yurthub(version: str, architecture: str) -> Artifact:
    release = f"github.com/openyurtio/openyurt/releases/download/{version}"
    archive = f"{release}/yurthub-{version}-linux-{architecture}.tar.gz"
    return Artifact(
        f"YurtHub {version}", archive, f"{release}/sha256sums.txt", f"linux-{architecture}/yurthub"
    )


def etcd(program: str, version: str, architecture: str) -> Artifact:
    release = f"github.com/etcd-io/etcd/releases/download/{version}"
    name = f"etcd-{version}-linux-{architecture}"
    return Artifact(
        f"{program} {version}", f"{release}/{name}.tar.gz", f"{release}/SHA256SUMS", f"{name}/{program}"
    )


def containerd(program: str, version: str, architecture: str) -> Artifact:
    """Use the static build, which does not depend on the host's C library."""
    name = f"containerd-static-{version[1:]}-linux-{architecture}.tar.gz"
    archive = f"github.com/containerd/containerd/releases/download/{version}/{name}"
    return Artifact(f"{program} {version}", archive, f"{archive}.sha256sum", f"bin/{program}")


def runc(version: str, architecture: str) -> Artifact:
    release = f"github.com/opencontainers/runc/releases/download/{version}"
    return Artifact(f"runc {version}", f"{release}/runc.{architecture}", f"{release}/runc.sha256sum")


def cni_plugin(plugin: str, version: str, architecture: str) -> Artifact:
    name = f"cni-plugins-linux-{architecture}-{version}.tgz"
    archive = f"github.com/containernetworking/plugins/releases/download/{version}/{name}"
    return Artifact(f"the CNI plugin {plugin} {version}", archive, f"{archive}.sha256", f"./{plugin}")


def crictl(kubernetes: str, architecture: str) -> Artifact:
    version = f"{kubernetes.rpartition('.')[0]}.0"
    release = f"github.com/kubernetes-sigs/cri-tools/releases/download/{version}"
    archive = f"{release}/crictl-{version}-linux-{architecture}.tar.gz"
    return Artifact(f"crictl {version}", archive, f"{archive}.sha256", "crictl")


def helm(version: str, architecture: str) -> Artifact:
    archive = f"get.helm.sh/helm-{version}-linux-{architecture}.tar.gz"
    return Artifact(f"Helm {version}", archive, f"{archive}.sha256sum", f"linux-{architecture}/helm")


def k3s(version: str, architecture: str) -> Artifact:
    return _of_k3s("k3s" if architecture == "amd64" else f"k3s-{architecture}", version, architecture)


def k3s_images(version: str, architecture: str) -> Artifact:
    return _of_k3s(f"k3s-airgap-images-{architecture}.tar.gz", version, architecture)


def _of_k3s(name: str, version: str, architecture: str) -> Artifact:
    release = f"github.com/k3s-io/k3s/releases/download/{version}"
    return Artifact(f"{name} {version}", f"{release}/{name}", f"{release}/sha256sum-{architecture}.txt")


@dataclass(frozen=True)
class Cache:
    folder: Path
    mirror: str

    def fetch(self, artifact: Artifact) -> Path:
        """Return the path of the cached binary, downloading it if needed. The file's name is its SHA-256."""
        url = url_of(self.mirror, artifact.location)
        slot = self.folder / hashlib.sha256(f"{url}{artifact.member}".encode()).hexdigest()[:16]
        self.folder.mkdir(parents=True, exist_ok=True)
        with download_lock(slot, artifact.title):
            if binary := _intact_file_in(slot):
                return binary
            if not artifact.member:
                return _fill(slot, partial(self._download, artifact))
        # The archive is cached separately, so that its other programs need no second download.
        archive = self.fetch(replace(artifact, member=""))
        with download_lock(slot, artifact.title):
            return _intact_file_in(slot) or _fill(slot, partial(self._extract, artifact, archive))

    def made(self, artifact: Artifact, make: Callable[[Path], Path], sha256: str) -> Path:
        """Return the file that `make` puts in a folder. A cached file is used unless it lacks `sha256`."""
        slot = self.folder / hashlib.sha256(url_of(self.mirror, artifact.location).encode()).hexdigest()[:16]
        self.folder.mkdir(parents=True, exist_ok=True)
        with download_lock(slot, artifact.title):
            cached = _intact_file_in(slot)
            return cached if cached and sha256 in ("", cached.name) else _fill(slot, make)

    def _extract(self, artifact: Artifact, archive: Path, scratch: Path) -> Path:
        binary = scratch / "binary"
        try:
            with tarfile.open(archive) as tar, binary.open("wb") as file:
                member = tar.extractfile(artifact.member)
                if member is None or tar.getmember(artifact.member).size > MAX_BYTES:
                    raise KeyError(artifact.member)
                shutil.copyfileobj(member, file)
        except (tarfile.TarError, EOFError, KeyError):
            cause = f"The archive of {artifact.title} does not contain {artifact.member}."
            raise Failure(cause, MIRROR_REMEDY) from None
        return binary

    def _download(self, artifact: Artifact, scratch: Path) -> Path:
        expected = self._published_checksum(artifact)
        download = scratch / "download"
        with download.open("wb") as file:
            file.writelines(self.download(artifact.location, MAX_BYTES))
        if sha256_of(download) != expected:
            source = without_credentials(url_of(self.mirror, artifact.location))
            raise Failure(
                f"{artifact.title} from {source} does not match its checksum.",
                "Do not use that copy. Fix the file on the mirror, "
                "or set NODEYARD_MIRROR_URL to another mirror.",
            )
        return download

    def _published_checksum(self, artifact: Artifact) -> str:
        listing = b"".join(self.download(artifact.checksums, 1024 * 1024)).decode(errors="replace")
        name = artifact.location.rpartition("/")[2]
        match = re.search(rf"(?m)^([0-9a-fA-F]{{64}})(\s+\*?(\S*/)?{re.escape(name)})?\s*$", listing)
        if not match:
            raise Failure(
                f"{without_credentials(url_of(self.mirror, artifact.checksums))} has no checksum for {name}.",
                MIRROR_REMEDY,
            )
        return match[1].lower()

    def download(self, location: str, limit: int) -> Iterator[bytes]:
        url = url_of(self.mirror, location)
        transfer = Transfer(f"download of {without_credentials(url)}", SLOW_REMEDY)
        for block in transfer.read(_pieces(url, transfer)):
            if transfer.done > limit:
                raise Failure(f"{without_credentials(url)} is larger than {limit} bytes.", MIRROR_REMEDY)
            yield block


def _pieces(url: str, transfer: Transfer) -> Generator[bytes, None, None]:
    try:
        with requests.get(url, stream=True, timeout=TIMEOUTS) as response:
            if response.status_code != 200:
                kind = Transient if response.status_code >= 500 or response.status_code == 429 else Failure
                raise kind(f"{without_credentials(url)} returned HTTP {response.status_code}.", MIRROR_REMEDY)
            transfer.size = response.raw.length_remaining
            yield from response.iter_content(PIECE)
    except requests.RequestException as error:
        raise Transient(
            f"Cannot download {without_credentials(url)}: {type(error).__name__}.", MIRROR_REMEDY
        ) from None


def _intact_file_in(slot: Path) -> Path | None:
    return next((one for one in slot.glob("*") if one.is_file() and sha256_of(one) == one.name), None)


def _fill(slot: Path, make: Callable[[Path], Path]) -> Path:
    if slot.exists():
        shutil.rmtree(slot)  # the content is damaged, or was left by a killed worker
    slot.mkdir()
    with tempfile.TemporaryDirectory(dir=slot) as scratch:
        binary = make(Path(scratch))
        return binary.rename(slot / sha256_of(binary))


def url_of(mirror: str, location: str) -> str:
    return f"{mirror}/{location}" if mirror else f"https://{location}"


def without_credentials(url: str) -> str:
    """Return a URL without its credentials, because a mirror's URL may contain a password."""
    return re.sub(r"//.*@", "//", url)


def sha256_of(path: Path) -> str:
    return _sha256_as_of(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=256)
def _sha256_as_of(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
