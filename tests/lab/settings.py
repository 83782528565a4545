"""Where the lab lives, and what it needs of this machine."""

import os
import platform
import shutil
from pathlib import Path

LAB_DIR = Path(os.environ.get("NODEYARD_LAB_DIR") or "/var/tmp/nodeyard-lab").resolve()
HOSTS_DIR = LAB_DIR / "hosts"
KEY_PATH = LAB_DIR / "id_ed25519"
FILES = Path(__file__).resolve().parent / "files"
CHECKOUT = FILES.parents[2]

DEFAULT_KUBERNETES = "1.33.4"
PAUSE_IMAGE = "registry.k8s.io/pause:3.10"
USERNAME = "ops"
DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

# Each package, with a program or file that shows it is installed.
APT_PACKAGES = {
    "mmdebstrap": "mmdebstrap",
    "debian-archive-keyring": DEBIAN_KEYRING,
    "runc": "runc",
    "iproute2": "ip",
    "openssh-client": "ssh-keygen",
    "gcc": "gcc",
    "libc6-dev": "/usr/lib/x86_64-linux-gnu/libc.a",
}
CAP_NET_ADMIN, CAP_SYS_ADMIN = 12, 21


def why_unavailable() -> str | None:
    """Why the lab cannot run on this machine, in one sentence; None if it can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "The lab needs Linux on x86-64."
    if not Path("/etc/debian_version").exists():
        return "The lab needs Debian or a system derived from it."
    if os.geteuid() != 0:
        return "The lab needs root."
    if not _has_capabilities(CAP_NET_ADMIN, CAP_SYS_ADMIN):
        return "The lab needs CAP_SYS_ADMIN and CAP_NET_ADMIN, which an unprivileged container lacks."
    missing = [name for name, sign in APT_PACKAGES.items() if not _is_installed(sign)]
    if missing:
        return f"The lab needs more packages: apt-get install {' '.join(missing)}"
    return None


def _is_installed(sign: str) -> bool:
    return Path(sign).exists() if sign.startswith("/") else shutil.which(sign) is not None


def _has_capabilities(*bits: int) -> bool:
    effective = int(Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)
    return all(effective >> bit & 1 for bit in bits)


# Dozens of Go programs share a few cores. By default, each would spend much of its time in idle threads
# and in collecting garbage.
GO_ENVIRONMENT = ("GOMAXPROCS=1", "GOGC=300")
