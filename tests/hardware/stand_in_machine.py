"""A machine of the Tinkerbell stand-in. Its disks are only descriptions, so erasing a disk is only an event.

A machine with a lab host really gets a new disk and boots, and Debian's cloud-init then calls home from it.
"""

import json
import threading
import time
from dataclasses import asdict

import requests

from nodes.disks import Disk, DiskSelector
from provisioning.errors import Failure
from provisioning.installer import wipe
from provisioning.installer.machine import find
from provisioning.installer.main import SETTINGS

GIB = 1024**3


class Machine:
    """`stops` has, by an action's name, the state in which it stays; RUNNING until `go_on` is set."""

    def __init__(self, name, mac, host=None):
        self.name, self.agent_id, self.macs, self.host = name, mac, [mac], host
        self.stops, self.go_on = {}, threading.Event()
        self.state, self.netboot_next, self.bmc_fails = "off", False, False
        self.events, self.files, self.on_boot = [], {}, lambda: None
        self.serial, self.memory_gb = f"SN-{name}", 64
        self.disks = [
            Disk("nvme0n1", 480 * 10**9, type="nvme", serial=f"{name}-boot"),
            Disk("sda", 4 * 10**12, serial=f"{name}-data"),
        ]

    def power(self, action, may_netboot):
        self.events.append(action)
        if action != "on" and self.host:
            self.host.power_off()
        if action == "off":
            self.state = "off"
        elif self.netboot_next and may_netboot:
            self.state = "installer"
        else:
            self.state = "on"
            if self.host:
                self.host.power_on()
        self.netboot_next &= action == "off"

    @property
    def attributes(self):
        """As the agent reports them: sizes are rounded up, and nothing says that a disk is removable."""
        disks = [
            {
                "name": disk.name,
                "controllerType": "NVMe" if disk.type == "nvme" else "SCSI",
                "driveType": "HDD" if disk.type == "hdd" else "SSD",
                "size": f"{-(-disk.size // GIB)}GB"
                if disk.size < 1024 * GIB
                else f"{-(-disk.size // (1024 * GIB))}TB",
                "model": "unknown",
                "wwn": f"0x{disk.wwn}" if disk.wwn else "unknown",
                "serialNumber": disk.serial or "unknown",
            }
            for disk in self.disks
        ]
        interfaces = [{"name": f"eth{n}", "mac": mac, "speed": ""} for n, mac in enumerate(self.macs)]
        return json.dumps(
            {
                "cpu": {"totalCores": 8, "totalThreads": 16, "processors": [{"model": "Lab CPU"}]},
                "memory": {"total": f"{self.memory_gb}GB"},
                "blockDevices": disks,
                "networkInterfaces": [{"name": "docker0", "mac": "02:42:00:00:00:01"}, *interfaces],
                "product": {"name": "Rack 1U", "vendor": "Lab Works", "serialNumber": self.serial},
            }
        )

    def carry_out(self, task, action):
        """Return whether the action has succeeded."""
        environment = task.get("environment", {}) | action.get("environment", {})
        if "image2disk" in action["image"]:
            device = environment["DEST_DISK"]
            self.events.append(f"erase {self.install_disk.device if 'nodeyard' in device else device}")
            if self.host:
                self.host.reinstall()
        elif "writefile" in action["image"]:
            self.files[environment["DEST_PATH"]] = environment["CONTENTS"]
        elif SETTINGS in environment:
            self._settings = json.loads(environment[SETTINGS])
            try:
                self._run_installer(action["command"][-1])
            except Failure as problem:
                self._report(cause=problem.cause, remedy=problem.remedy)
                return False
        return True

    def _run_installer(self, function):
        """Disks are chosen by the installer program's own code."""
        settings, disks = self._settings, self.disks
        if function in ("report_disks", "find_disk", "erase_disks"):
            self._report(disks=[asdict(disk) for disk in disks], firmware="UEFI")
        if function == "find_disk":
            self.install_disk = find(DiskSelector(**settings["disk"]), disks)
        elif function == "clear_disk":
            self._report(installed_on=self.install_disk.identity(disks))
        elif function == "erase_disks":
            selectors = [DiskSelector(**one) for one in settings["disks"]]
            for disk in wipe.choose(selectors, disks, whole_machine=settings["whole_machine"]):
                self.events.append(f"wipe {disk.device} {settings['mode']}")
                self._report(erased={disk.identity(disks): settings["mode"]})

    def _report(self, **content):
        """Like the program, this waits for a Nodeyard that is restarting."""
        for _ in range(120):
            try:
                requests.post(self._settings["report_url"], json=content, timeout=30)
                return
            except requests.ConnectionError:
                time.sleep(1)

    def boot_new_system(self):
        self.state = "on"
        if self.host:
            self.host.power_on()
            self.on_boot()
            for path, content in self.files.items():
                self.host.write(path, content)
            # A container host has its network from the lab.
            self.host.write("/etc/cloud/cloud.cfg.d/90_lab.cfg", "network: {config: disabled}\n")
            # On a real boot sshd also waits for its new keys. Here it is later still than the call.
            self.host.sh("systemctl stop ssh; cloud-init init; cloud-init modules --mode final", check=False)
            time.sleep(3)
            self.host.sh("systemctl start ssh")
