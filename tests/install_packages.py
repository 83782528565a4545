"""Installs the Debian packages that the tests lack, or with --lab only those of the lab.

--machines adds those for virtual machines.

It runs before there is a virtual environment.
"""

import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# Not imported: the rest of the lab's package needs PyYAML.
LAB_PACKAGES = runpy.run_path(str(Path(__file__).parent / "lab/settings.py"))["APT_PACKAGES"]
PACKAGES = LAB_PACKAGES | {
    "chromium": "chromium",
    "curl": "curl",  # the guides use curl and jq
    "jq": "jq",
    "postgresql": "/usr/lib/postgresql/*/bin/initdb",
    "redis-server": "redis-server",
    "tcsh": "tcsh",  # a login shell that is nothing like sh
}
# For `make test-all`.
MACHINE_PACKAGES = {
    "qemu-system-x86": "qemu-system-x86_64",
    "qemu-utils": "qemu-img",
    "e2fsprogs": "mke2fs",
    "zstd": "zstd",
}
if os.environ.get("NODEYARD_TEST_TINKERBELL_PROGRAMS"):
    MACHINE_PACKAGES |= {name: name for name in ("cpio", "fdisk", "ipmitool", "mtools")}
    MACHINE_PACKAGES |= {"dnsmasq-base": "dnsmasq", "openipmi": "ipmi_sim", "ovmf": "/usr/share/OVMF"}
POLICY = Path("/usr/sbin/policy-rc.d")
UNITS = {"postgresql": "postgresql.service", "redis-server": "redis-server.service"}


def is_installed(sign):
    return any(Path("/").glob(sign[1:])) if sign.startswith("/") else shutil.which(sign) is not None


def missing_packages(wanted):
    missing = [name for name, sign in wanted.items() if not is_installed(sign)]
    return missing if importlib.util.find_spec("ensurepip") else [*missing, "python3-venv"]


def why_not_install():
    if not Path("/etc/debian_version").exists():
        return "this is not Debian"
    return "that needs root" if os.geteuid() else None


@contextmanager
def no_service_starts():
    if POLICY.exists():  # the machine's owner has already decided
        yield
        return
    POLICY.write_text("#!/bin/sh\nexit 101\n")
    try:
        POLICY.chmod(0o755)
        yield
    finally:
        POLICY.unlink()


def apt_get(*arguments):
    command = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", *arguments]
    return subprocess.call(command, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def install(packages):
    apt_get("update")  # one broken source fails this, but need not fail the installation
    with no_service_starts():
        status = apt_get("install", "--yes", "--no-install-recommends", *packages)
    units = [UNITS[name] for name in packages if name in UNITS]
    if units and shutil.which("systemctl"):
        subprocess.call(["systemctl", "--quiet", "disable", *units])  # nor at the next boot
    return status


def main():
    wanted = LAB_PACKAGES if "--lab" in sys.argv else PACKAGES
    if not (missing := missing_packages(wanted | (MACHINE_PACKAGES if "--machines" in sys.argv else {}))):
        return 0
    if reason := why_not_install():
        print(f"Not installing {', '.join(missing)}: {reason}. Tests that need them are skipped.")
        return 0
    print(f"Installing {', '.join(missing)}", flush=True)
    return install(missing)


if __name__ == "__main__":
    sys.exit(main())
