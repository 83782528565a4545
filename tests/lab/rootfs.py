"""The Debian 13 tree that all hosts share, and the key that opens them."""

import hashlib
from pathlib import Path

from .settings import DEBIAN_KEYRING, KEY_PATH, LAB_DIR, USERNAME
from .system import build_once, locked, run

SUITE = "trixie"
PACKAGES = (
    "systemd,systemd-sysv,dbus,openssh-server,sudo,mount,kmod,procps,ca-certificates,curl,openssl,python3,"
    "containerd,runc,containernetworking-plugins,iptables,nftables,iproute2,conntrack,ethtool,socat,"
    "etcd-server,etcd-client,keepalived,haproxy,cloud-init,docker-registry,tinyproxy-bin"
)
# Units that would act on the kernel or on devices, which the hosts share with this machine.
MASKED_UNITS = (
    "systemd-modules-load.service",
    "systemd-binfmt.service",
    "proc-sys-fs-binfmt_misc.automount",
    "systemd-journald-audit.socket",
    "systemd-pstore.service",
    "getty.target",
    "console-getty.service",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "sys-fs-fuse-connections.mount",
    "dev-hugepages.mount",
    "apt-daily.timer",
    "apt-daily-upgrade.timer",
    "fstrim.timer",
)


def rootfs() -> Path:
    """The tree, built if need be. Its name follows the recipe, so a changed recipe is built anew."""
    recipe = hashlib.sha256(repr((SUITE, PACKAGES, MASKED_UNITS)).encode()).hexdigest()[:8]
    return build_once(LAB_DIR / f"rootfs-{recipe}", _bootstrap)


def _bootstrap(root: Path) -> None:
    options = ("--variant=minbase", f"--include={PACKAGES}", f"--keyring={DEBIAN_KEYRING}")
    # In a mount namespace of its own, an interrupted build leaves nothing mounted.
    run("unshare", "--mount", "mmdebstrap", *options, SUITE, root)
    run("chroot", root, "useradd", "--create-home", "--shell=/bin/bash", "--password=*", USERNAME)
    run("chroot", root, "systemctl", "mask", *MASKED_UNITS)
    run("chroot", root, "systemctl", "disable", "etcd", "keepalived", "haproxy", "docker-registry")
    (root / "etc/cloud/cloud-init.disabled").touch()  # tests run its stages by hand
    for key in root.glob("etc/ssh/ssh_host_*"):
        key.unlink()


def generate_key(path: Path) -> None:
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)


def client_key() -> Path:
    LAB_DIR.mkdir(parents=True, exist_ok=True)
    with locked(LAB_DIR / "key.lock"):
        if not KEY_PATH.exists():
            generate_key(KEY_PATH)
    return KEY_PATH
