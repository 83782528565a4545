"""A virtual machine that behaves like a server: firmware that netboots, empty disks, and a BMC.

The BMC is OpenIPMI's simulator. It writes what it is told to files, and a thread starts and stops QEMU.
"""

import shutil
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import network
from .machine import Machine
from .settings import FILES
from .system import run, wait_until

PROGRAMS = ("qemu-system-x86_64", "ipmi_sim", "ipmitool", "dnsmasq", "mformat", "sfdisk", "cpio", "zstd")
OVMF = Path("/usr/share/OVMF")
BMC_USER, BMC_PASSWORD = "operator", "bmc-pass-w0rd"
DIES_WITH_US = ("setpriv", "--pdeathsig", "KILL")


def why_unavailable() -> str | None:
    missing = [name for name in PROGRAMS if not shutil.which(name)] + ["OVMF"] * (not OVMF.exists())
    return f"A bare-metal server needs {', '.join(missing)}." if missing else None


@dataclass(frozen=True)
class Drive:
    serial: str
    size: str  # as truncate takes it
    device: str  # QEMU's, with any options: nvme, scsi-hd or usb-storage


class Server(Machine):
    """Its `sh` works once a system with the lab's account has been installed."""

    _switch: threading.Thread | None = None
    _bmc: "subprocess.Popen[bytes] | None" = None

    def assemble(self, drives: Sequence[Drive], uefi: bool, cabled: tuple[bool, bool]) -> None:
        self.drives, self.uefi, self.cabled = drives, uefi, cabled
        self.boot_port, self.boots = cabled.index(True), []
        other_mac = self.mac.replace(":09:", ":0a:")
        self.macs = [self.mac, other_mac] if self.boot_port == 0 else [other_mac, self.mac]
        for drive in drives:
            run("truncate", f"--size={drive.size}", self.disk(drive))
        shutil.copy(OVMF / "OVMF_VARS_4M.fd", self.home / "variables")
        (self.home / "power").write_text("0")
        (self.home / "boot").write_text("default")
        self._unplugged = threading.Event()
        self._switch = threading.Thread(target=self._follow_power_switch, daemon=True)
        self._switch.start()

    def disk(self, drive: Drive) -> Path:
        return self.home / f"disk-{drive.serial}"

    def start_bmc(self, namespace: str) -> int:
        """Serve IPMI on the loopback interface of a network namespace, and return the port."""
        port = 6000 + self.number
        values = {"port": port, "user": BMC_USER, "password": BMC_PASSWORD, "home": self.home, "files": FILES}
        (self.home / "bmc.conf").write_text((FILES / "bmc.conf").read_text().format(**values))
        simulator = ("ipmi_sim", "-n", "-c", self.home / "bmc.conf", "-f", FILES / "bmc.emu", "-s", self.home)
        self._bmc = subprocess.Popen([*DIES_WITH_US, "ip", "netns", "exec", namespace, *simulator])
        return port

    @property
    def is_on(self) -> bool:
        return self._qemu is not None and self._qemu.poll() is None

    def power_on(self, *, netboot: bool = False) -> None:
        (self.home / "boot").write_text("pxe" if netboot else "default")
        (self.home / "power").write_text("1")

    def power_off(self) -> None:
        (self.home / "power").write_text("0")
        wait_until(lambda: not self.is_on, f"{self.name} to lose power")

    def plug(self, cabled: tuple[bool, bool]) -> None:
        self.cabled = cabled
        if self.is_on:
            self._tell_qemu(*self._link_states())

    def _link_states(self) -> list[str]:
        return [f"set_link port{n} {'on' if cabled else 'off'}" for n, cabled in enumerate(self.cabled)]

    def _tell_qemu(self, *commands: str) -> None:
        assert self._qemu
        assert self._qemu.stdin
        self._qemu.stdin.write("".join(f"{command}\n" for command in commands).encode())

    def _follow_power_switch(self) -> None:
        """QEMU exits when its guest reboots, so that a one-time netboot really happens only once."""
        while not self._unplugged.wait(0.2):
            wanted = (self.home / "power").read_text().strip()
            if wanted == "1" and not self.is_on:
                self._boot()
            elif wanted == "0" and self.is_on:
                super()._cut_power()

    def _boot(self) -> None:
        super()._cut_power()
        netboots = (self.home / "boot").read_text().strip() == "pxe"
        (self.home / "boot").write_text("default")
        self.boots.append("network" if netboots else "disk")
        tap = network.plug_tap(self.number)
        arguments = [
            *("qemu-system-x86_64", "-accel", "tcg", "-machine", "q35", "-cpu", "Nehalem", "-m", "3072"),
            *("-nodefaults", "-no-reboot", "-display", "none", "-S", "-monitor", "stdio"),
            # Tinkerbell's iPXE script puts the console on the second serial port.
            *("-chardev", f"file,id=log,path={self.home}/console.log,append=on", "-serial", "chardev:log"),
            *("-serial", f"file:{self.home}/installer.log"),
            *("-smbios", f"type=1,manufacturer=Lab Works,product=Rack 1U,serial=SN-{self.number}"),
            *("-device", "virtio-rng-pci", "-device", "virtio-scsi-pci", "-device", "qemu-xhci"),
            *("-netdev", f"tap,id=lan,ifname={tap},script=no,downscript=no"),
            *("-netdev", "hubport,id=uplink,hubid=0,netdev=lan"),
        ]
        for number, mac in enumerate(self.macs):
            first = ",bootindex=0" * (netboots and number == self.boot_port)
            arguments += ["-netdev", f"hubport,id=hub{number},hubid=0"]
            arguments += ["-device", f"virtio-net-pci,id=port{number},netdev=hub{number},mac={mac}{first}"]
        for number, drive in enumerate(self.drives):
            options = "format=raw,if=none,cache=unsafe,discard=unmap,detect-zeroes=unmap"
            order = f",bootindex={number + 1}" * (not self.uefi)  # UEFI has its own boot entries
            arguments += ["-drive", f"id=disk{number},file={self.disk(drive)},{options}"]
            arguments += ["-device", f"{drive.device},drive=disk{number},serial={drive.serial}{order}"]
        if self.uefi:
            arguments += ["-drive", f"if=pflash,format=raw,readonly=on,file={OVMF}/OVMF_CODE_4M.fd"]
            arguments += ["-drive", f"if=pflash,format=raw,file={self.home}/variables"]
        self._qemu = subprocess.Popen(
            [*DIES_WITH_US, *arguments], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0
        )
        self._tell_qemu(*self._link_states(), "cont")

    def _cut_power(self) -> None:
        """Called only when the server is removed."""
        if self._switch:
            self._unplugged.set()
            self._switch.join()
        if self._bmc:
            self._bmc.kill()
            self._bmc.wait()
        super()._cut_power()
