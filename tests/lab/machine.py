"""A stock Debian 13 machine with a kernel of its own, under QEMU's software emulation.

Unlike a container host, it has cgroup v2, swap, loadable modules and real reboots, and no container runtime.
"""

import hashlib
import shlex
import shutil
import subprocess
from pathlib import Path

from . import network
from .host import Host
from .images import INTERPRETER
from .rootfs import SUITE, client_key
from .settings import DEBIAN_KEYRING, FILES, KEY_PATH, LAB_DIR, USERNAME
from .system import build_once, run, wait_until

PROGRAMS = ("qemu-system-x86_64", "qemu-img", "mke2fs")
PACKAGES = (
    "linux-image-cloud-amd64,systemd-sysv,udev,dbus,openssh-server,sudo,ca-certificates,iproute2,nftables,"
    "iptables,python3,openssl,curl,firewalld,selinux-policy-default,policycoreutils"
)
BOOT_SECONDS = 900
SSH_OPTIONS = (
    "-oStrictHostKeyChecking=no",
    "-oUserKnownHostsFile=/dev/null",
    "-oLogLevel=ERROR",
    "-oConnectTimeout=60",
)


def why_unavailable() -> str | None:
    missing = [name for name in PROGRAMS if not shutil.which(name)]
    return f"A virtual machine needs {', '.join(missing)}." if missing else None


def base_image() -> Path:
    """The folder with the kernel, the initrd and the disk that all machines start from."""
    set_up = (FILES / "machine.sh").read_text()

    def fill(folder: Path) -> None:
        root = folder / "root"
        options = ("--variant=important", f"--keyring={DEBIAN_KEYRING}", f"--include={PACKAGES}")
        run("unshare", "--mount", "mmdebstrap", *options, SUITE, root)
        variables = f"user={USERNAME} interpreter=/{INTERPRETER} key={shlex.quote(public_key)}"
        run("chroot", root, "sh", "-ec", f"{variables}\n{set_up}")
        shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        shutil.copy(next(root.glob("boot/initrd.img-*")), folder / "initrd")
        run("mke2fs", "-F", "-t", "ext4", "-d", root, folder / "disk", "8G")
        run("rm", "-rf", "--one-file-system", root)

    public_key = client_key().with_suffix(".pub").read_text()
    recipe = hashlib.sha256(repr((SUITE, PACKAGES, set_up, public_key)).encode()).hexdigest()[:8]
    return build_once(LAB_DIR / f"machine-{recipe}", fill)


class Machine(Host):
    """Its `sh` works through SSH. All machines share one host key."""

    selinux = False  # whether the next boot enforces Debian's SELinux policy
    _qemu: "subprocess.Popen[bytes] | None" = None

    def install_disks(self) -> None:
        run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", base_image() / "disk", self.home / "disk")
        run("truncate", "--size=256M", self.home / "swap")
        run("mkswap", self.home / "swap")

    def power_on(self) -> None:
        base, tap = base_image(), network.plug_tap(self.number)
        arguments = (
            "root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 "
            # On a busy machine, systemd would give up on the swap disk after 90 s.
            f"systemd.default_device_timeout_sec={BOOT_SECONDS} "
            f"systemd.default_timeout_start_sec={BOOT_SECONDS} "
            f"systemd.hostname={self.name} "
            f"ip={self.address}::{network.NO_ROUTER}:255.255.255.0::eth0:off"
        ) + " security=selinux enforcing=1" * self.selinux
        self._qemu = subprocess.Popen(
            [
                *("setpriv", "--pdeathsig", "KILL"),  # it must not outlive a test run that is killed
                *("nice", "-n", "-10"),  # with less than a whole core, its sshd misses Nodeyard's timeouts
                *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", "2048", "-nodefaults"),
                *("-display", "none", "-serial", f"file:{self.home}/console.log"),
                *("-device", "virtio-rng-pci"),
                *("-kernel", base / "kernel", "-initrd", base / "initrd", "-append", arguments),
                *("-drive", f"file={self.home}/disk,if=virtio,cache=unsafe"),
                *("-drive", f"file={self.home}/swap,if=virtio,format=raw"),
                *("-netdev", f"tap,id=lan,ifname={tap},script=no,downscript=no"),
                *("-device", f"virtio-net-pci,netdev=lan,mac={self.mac}"),
            ],
            stdin=subprocess.DEVNULL,
        )
        self.wait_for_ssh()

    def wait_for_ssh(self) -> None:
        what = f"sshd on {self.name} (see {self.home}/console.log)"
        wait_until(lambda: not self._run("true", check=False).returncode, what, BOOT_SECONDS, interval=1)

    def _cut_power(self) -> None:
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
        network.unplug(self.number)

    def _run(
        self, script: str, check: bool = True, input: str | bytes | None = None, timeout: float = 300
    ) -> subprocess.CompletedProcess[bytes]:
        self._refuse_if_removed()
        ssh = ("ssh", "-F", "none", "-i", KEY_PATH, *SSH_OPTIONS, f"{USERNAME}@{self.address}")
        command = f"sudo sh -ec {shlex.quote(script)}"
        return run(
            *ssh, command, check=check, input=input, timeout=timeout, label=f"on {self.name}: {script}"
        )
