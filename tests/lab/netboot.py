"""What a bare-metal server boots: a small system in place of HookOS, and a disk image with cloud-init."""

import hashlib
import json
import shlex
import shutil
import struct
from pathlib import Path

from .images import INTERPRETER, Image
from .releases import conda_environment
from .rootfs import SUITE
from .settings import DEBIAN_KEYRING, FILES, LAB_DIR
from .system import build_once, run

INSTALLER_PACKAGES = "linux-image-amd64,udev,kmod,busybox,docker.io,iptables,mount"
INSTALLER_MODULES = (
    *(
        "block",
        "crypto",
        "fs",
        "lib",
        "arch",
        "net/netfilter",
        "net/ipv4",
        "net/ipv6",
        "net/bridge",
        "net/llc",
    ),
    *("net/802", "net/core", "drivers/virtio", "drivers/nvme", "drivers/scsi", "drivers/usb/common"),
    *("drivers/usb/core", "drivers/usb/host", "drivers/usb/storage", "drivers/char", "drivers/net/veth*"),
    *("drivers/net/virtio*", "drivers/net/net_failover*"),
)
IMAGE_PACKAGES = (
    "linux-image-cloud-amd64,systemd-sysv,udev,dbus,openssh-server,sudo,apt,ca-certificates,iproute2,iptables,"
    "kmod,procps,openssl,cloud-init,cloud-guest-utils,netplan.io,e2fsprogs,containerd,grub-pc-bin,"
    "grub-efi-amd64-bin"
)
POD_RANGE = "10.251.0.0/24"
MIB = 1024 * 1024
ROOT_UUID = "6c616272-6f6f-4740-8000-000000000001"
# Numbered like those of Debian's and Ubuntu's cloud images: BIOS boot loader, EFI partition, root.
PARTITIONS = f"""\
label: gpt
disk14: start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
disk15: start=2MiB, size=14MiB, type=U
disk1: start=16MiB, size=800MiB, type=L, uuid={ROOT_UUID}
"""


def _debian(root: Path, packages: str) -> None:
    options = ("--variant=essential", f"--keyring={DEBIAN_KEYRING}", f"--include={packages}")
    run("unshare", "--mount", "mmdebstrap", *options, SUITE, root)


def _folder(name: str, *recipe: object) -> Path:
    return LAB_DIR / f"{name}-{hashlib.sha256(repr((SUITE, recipe)).encode()).hexdigest()[:8]}"


def installer_system(agent: Path, served: Path) -> None:
    """Write the kernel and the initramfs under the names that Tinkerbell's iPXE script asks for."""

    def fill(folder: Path) -> None:
        _debian(root := folder / "root", INSTALLER_PACKAGES)
        shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        modules = next(root.glob("usr/lib/modules/*/kernel"))
        kept = [path for pattern in INSTALLER_MODULES for path in modules.glob(pattern)]
        for module in modules.rglob("*.ko.xz"):
            if not any(module.is_relative_to(path) for path in kept):
                module.unlink()
        run(
            "chroot",
            root,
            "sh",
            "-ec",
            f"depmod {modules.parent.name}; rm -r /boot /usr/share/doc /usr/share/locale /var/cache",
        )
        _pack(root, folder / "initramfs")
        run("rm", "-rf", "--one-file-system", root)

    base = build_once(_folder("installer", INSTALLER_PACKAGES, INSTALLER_MODULES), fill)
    (extra := served / "extra").mkdir()
    (extra / "usr/bin").mkdir(parents=True)
    for source, target in ((agent, "usr/bin/tink-agent"), (FILES / "installer-init.sh", "init")):
        shutil.copy(source, extra / target)
        (extra / target).chmod(0o755)
    _pack(extra, served / "extra.zst")
    shutil.copy(base / "kernel", served / "vmlinuz-x86_64")
    (served / "initramfs-x86_64").write_bytes(
        (base / "initramfs").read_bytes() + (served / "extra.zst").read_bytes()
    )


def _pack(root: Path, archive: Path) -> None:
    run("sh", "-ec", f"cd {root}; find . -xdev | cpio --quiet -o -H newc | zstd -q -o {archive}")


def disk_image() -> Path:
    """A raw Debian image for UEFI and BIOS. It has no fallback loader, so UEFI needs a boot entry."""
    set_up = (FILES / "cloud-image.sh").read_text()
    plugin = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": POD_RANGE}}
    cni = json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [plugin]})

    def fill(folder: Path) -> None:
        root, disk = folder / "root", folder / "disk"
        _debian(root, IMAGE_PACKAGES)
        variables = f"root_uuid={ROOT_UUID} interpreter=/{INTERPRETER} network={shlex.quote(cni)}"
        run("chroot", root, "sh", "-ec", f"{variables}\n{set_up}")
        run("truncate", "--size=817M", disk)
        run("sfdisk", disk, input=PARTITIONS)
        run("mke2fs", "-F", "-t", "ext4", "-E", f"offset={16 * MIB},nodiscard", "-d", root, disk, "800M")
        efi = ("-i", f"{disk}@@{2 * MIB}")
        run("mformat", *efi, "-T", 14 * MIB // 512, "::")
        run("mmd", *efi, "::EFI", "::EFI/debian")
        run("mcopy", *efi, root / "grub/grubx64.efi", "::EFI/debian")
        _install_for_bios(root / "grub", disk)
        run("zstd", "-q", "--rm", disk, "-o", folder / "debian.raw.zst")
        run("rm", "-rf", "--one-file-system", root)

    return build_once(_folder("disk-image", IMAGE_PACKAGES, PARTITIONS, set_up, cni), fill) / "debian.raw.zst"


def _install_for_bios(grub: Path, disk: Path) -> None:
    """Do what grub-install does with a real device: each of GRUB's first two sectors points to the next."""
    boot, core = (bytearray((grub / name).read_bytes()) for name in ("boot.img", "core.img"))
    struct.pack_into("<Q", boot, 0x5C, MIB // 512)
    struct.pack_into("<Q", core, 0x1F4, MIB // 512 + 1)
    with disk.open("r+b") as file:
        file.write(boot[:440])
        file.seek(MIB)
        file.write(core)


def python_image(tag: str) -> Image:
    """conda-forge's Python 3.14, in place of the official image. Like that image, it has no entry point."""
    prefix = conda_environment("python-3.14", "python=3.14")
    unused = ("test", "idlelib", "tkinter", "ensurepip", "site-packages", "pydoc_data", "turtledemo")
    python, library = prefix / "bin/python3.14", prefix / "lib/python3.14"
    modules = [
        path
        for path in library.rglob("*")
        if path.suffix in (".py", ".pyc", ".so")
        and not path.relative_to(library).parts[0].startswith((*unused, "config-"))
    ]
    listed = run("ldd", python, *(path for path in modules if path.suffix == ".so" and "tk" not in path.name))
    libraries = {Path(word) for word in listed.stdout.decode().split() if word[0] == "/" and word[-1] != ":"}
    files = {f"usr/local/{path.relative_to(prefix)}": path for path in modules} | {
        "usr/local/bin/python3": python
    }
    files |= {
        f"usr/local/lib/{path.name}" if path.is_relative_to(prefix) else str(path)[1:]: path
        for path in libraries
    }
    return [tag], "", {name: path.read_bytes() for name, path in files.items()}
