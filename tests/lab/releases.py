"""Kubernetes programs: from conda-forge where micromamba exists, else from upstream."""

import hashlib
import os
import re
import shutil
import urllib.request
from pathlib import Path

from .settings import DEFAULT_KUBERNETES, LAB_DIR
from .system import LabError, build_once, run

UPSTREAM = "https://dl.k8s.io"
NODE_PROGRAMS = ("kubeadm", "kubelet", "kubectl")
SERVER_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def release_dir(version: str) -> Path:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise LabError(f"{version!r} is not a Kubernetes version such as {DEFAULT_KUBERNETES}.")
    return LAB_DIR / "kubernetes" / version


def node_layer(version: str) -> Path:
    """An overlay layer with the programs where the distribution packages put them."""
    return build_once(
        release_dir(version) / "layer", lambda layer: _fetch(version, NODE_PROGRAMS, layer / "usr/bin")
    )


def binaries(version: str = DEFAULT_KUBERNETES) -> Path:
    """The folder with kubeadm, kubelet and kubectl. This needs no root, and builds nothing else."""
    return node_layer(version) / "usr/bin"


def servers(version: str) -> Path:
    """The folder with the control plane's programs."""
    return build_once(
        release_dir(version) / "servers", lambda folder: _fetch(version, SERVER_PROGRAMS, folder)
    )


def kube_proxy(version: str) -> Path:
    folder = build_once(release_dir(version) / "proxy", lambda draft: _fetch(version, ("kube-proxy",), draft))
    return folder / "kube-proxy"


def _fetch(version: str, names: tuple[str, ...], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    site = os.environ.get("NODEYARD_LAB_KUBERNETES_URL")
    for name in names:
        if site or not shutil.which("micromamba"):
            _download(f"{site or UPSTREAM}/release/v{version}/bin/linux/amd64/{name}", folder / name)
        else:
            os.link(_conda_environment(version) / "bin" / name, folder / name)


def _conda_environment(version: str) -> Path:
    packages = (f"kubernetes-server=={version}", f"kubernetes-client=={version}")
    return conda_environment(release_dir(version) / "conda", *packages)


def conda_environment(folder: Path | str, *packages: str) -> Path:
    """A relative `folder` is in the lab's."""

    def create(draft: Path) -> None:
        run("micromamba", "create", "-y", "-q", "-p", draft / "env", "-c", "conda-forge", *packages)

    return build_once(LAB_DIR / folder, create) / "env"


def _download(url: str, target: Path) -> None:
    try:
        with urllib.request.urlopen(f"{url}.sha256", timeout=60) as response:
            expected = response.read(64).decode(errors="replace")
        with urllib.request.urlopen(url, timeout=60) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise LabError(f"Could not download {url}: {error}") from error
    if hashlib.sha256(target.read_bytes()).hexdigest() != expected:
        raise LabError(f"{url} does not match its checksum.")
    target.chmod(0o755)
