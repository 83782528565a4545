"""What all actions share: their settings, their reports to the run, and finding a disk."""

import json
import os
import ssl
import time
import urllib.request
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from nodes.disks import Disk, DiskSelector
from provisioning.errors import Failure
from provisioning.installer import boot_entries, devices, linux

REPORT_SECONDS = 120  # outlasts a restart of Nodeyard


@dataclass(frozen=True)
class Machine:
    settings: dict[str, Any]

    def report(self, **content: object) -> None:
        """Send results to the run. Tinkerbell itself tells the run only whether an action succeeded."""
        print(content)
        # This image does not have the site's CA. The token can do nothing but add to this run's report.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.settings["report_url"], json.dumps(content).encode(), headers)
        deadline = time.monotonic() + REPORT_SECONDS
        while True:
            try:
                opener.open(request, timeout=30).close()
                return
            except OSError as error:
                if getattr(error, "code", 500) < 500 or time.monotonic() > deadline:
                    raise
            time.sleep(3)

    def report_disks(self) -> list[Disk]:
        disks = devices.disks()
        self.report(disks=[asdict(disk) for disk in disks], firmware=boot_entries.firmware())
        return disks


def find(selector: DiskSelector, disks: list[Disk], *, sparing: bool = True) -> Disk:
    resolved = replace(selector, device=selector.device and os.path.realpath(selector.device))
    try:
        return resolved.choose(disks, sparing=sparing)
    except ValueError as error:
        remedy = "No disk was changed. Nodeyard now knows the machine's current disks, so make a new plan."
        raise Failure(str(error), remedy) from None


def remove_boot_entries(disk: Disk) -> None:
    if boot_entries.firmware() == "UEFI":
        # Some firmware has no writable variables. An entry for an erased disk is only untidy.
        with suppress(OSError), linux.mounted("efivarfs", "efivarfs", read_only=False) as variables:
            boot_entries.BootEntries(variables).remove(devices.partitions_of(disk.device))
