"""Images of the programs for Services, DNS and a pod network, under the names that clusters use."""

import re
from pathlib import Path

from .images import INTERPRETER, Image, archive_of, python_files, with_libraries
from .releases import binaries, conda_environment, kube_proxy, release_dir
from .rootfs import rootfs
from .settings import FILES
from .system import build_once, run

PYTHON_IMAGE = "images.lab.invalid/python:3"
COREDNS = "coredns==1.8.4"
IPTABLES = ("iptables", "ip6tables")


def kubeadm_images(version: str) -> dict[str, str]:
    """The images that this kubeadm asks for, by the last part of their names."""
    listed = run(
        binaries(version) / "kubeadm", "config", "images", "list", f"--kubernetes-version=v{version}"
    )
    return {re.split("[/:]", tag)[-2]: tag for tag in listed.stdout.decode().split()}


def _shell() -> dict[str, bytes]:
    return with_libraries({"bin/sh": "usr/bin/dash", "usr/local/bin/sed": "usr/bin/sed"})


def _iptables() -> dict[str, bytes]:
    extensions = (rootfs() / "usr/lib/x86_64-linux-gnu/xtables").glob("lib*.so")
    programs = {str(path.relative_to(rootfs())): str(path.relative_to(rootfs())) for path in extensions}
    names = (f"{name}{suffix}" for name in IPTABLES for suffix in ("", "-save", "-restore"))
    programs |= {f"usr/local/bin/{name}": "usr/sbin/xtables-nft-multi" for name in names}
    return with_libraries(programs | {"usr/local/bin/conntrack": "usr/sbin/conntrack"})


def service_images(version: str) -> list[Image]:
    """kube-proxy and CoreDNS. A script in front of each adapts its configuration to the lab."""
    tags = kubeadm_images(version)
    proxy = {
        "usr/local/bin/kube-proxy": (FILES / "kube-proxy.sh").read_bytes(),
        "usr/local/bin/real/kube-proxy": kube_proxy(version).read_bytes(),
    }
    dns = {
        "coredns": (FILES / "coredns.sh").read_bytes(),
        "usr/local/bin/coredns": (conda_environment("coredns", COREDNS) / "bin/coredns").read_bytes(),
    }
    return [
        ([tags["kube-proxy"]], "/usr/local/bin/kube-proxy", proxy | _shell() | _iptables()),
        ([tags["coredns"]], "/coredns", dns | _shell()),
    ]


def services_archive(version: str) -> Path:
    """kube-proxy, CoreDNS, and PYTHON_IMAGE for pods that serve and send requests."""

    def fill(folder: Path) -> None:
        python = ([PYTHON_IMAGE], f"/{INTERPRETER}", python_files())
        (folder / "services.tar").write_bytes(archive_of([*service_images(version), python]))

    return build_once(release_dir(version) / "services", fill) / "services.tar"


def flannel_images(folder: Path, plugin_tag: str, flannel_tag: str) -> list[Image]:
    """`folder` has the programs flanneld, install-conf and flannel, the CNI plugin."""
    plugin = {"flannel": (folder / "flannel").read_bytes()} | with_libraries(
        {"usr/local/bin/cp": "usr/bin/cp"}
    )
    daemon = {f"opt/bin/{name}": (folder / name).read_bytes() for name in ("flanneld", "install-conf")}
    return [([plugin_tag], "/flannel", plugin), ([flannel_tag], "/opt/bin/flanneld", daemon | _iptables())]


def etcd_image(version: str, program: Path) -> Image:
    """A static etcd binary, under the tag that this Kubernetes version asks for."""
    return (
        [kubeadm_images(version)["etcd"]],
        "/usr/local/bin/etcd",
        {"usr/local/bin/etcd": program.read_bytes()},
    )
