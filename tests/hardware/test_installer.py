"""The installer program, run as its Template has it, on loop devices.

It runs in a mount namespace whose /dev and /sys/block have only those devices, so it can reach no other disk.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from nodes.disks import DiskSelector
from provisioning.tinkerbell import templates
from tests import lab
from tests.hardware.disk_images import LINUX, MIB, gpt, image
from tests.lab.system import run
from tests.support.requirements import require

DATA = gpt((LINUX, 20, 60)) + b"secret.." * (99 * MIB // 8)
IMAGE = image()
ISOLATED = """
mount --bind "$0/dev" /dev
mount --bind "$0/sys/block" /sys/block
mount -t tmpfs none /sys/firmware
exec "$@"
"""


class Box(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.reports, self.served = folder, [], IMAGE
        box = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                box.reports.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Length", str(len(IMAGE)))
                self.end_headers()
                self.wfile.write(box.served)

            def log_message(self, *_):
                pass

        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"
        for name in ("dev", "sys/block"):
            (folder / name).mkdir(parents=True)

    def add(self, name, content=DATA, route="pci", **attributes):
        (file := self.folder / name).write_bytes(content)
        loop = run("losetup", "--find", "--show", file).stdout.decode().strip()
        self.callback(run, "losetup", "--detach", loop)
        run("cp", "--archive", loop, self.folder / "dev" / name)
        place = self.folder / "sys/devices" / route / name
        values = {"size": len(content) // 512, "queue/logical_block_size": 512, "device/serial": f"S-{name}"}
        for path, value in (values | attributes).items():
            (place / path).parent.mkdir(parents=True, exist_ok=True)
            (place / path).write_text(f"{value}\n")
        (self.folder / "sys/block" / name).symlink_to(place)
        return file

    def act(self, function, **settings):
        """Return why the action has failed, or an empty string."""
        defaults = {"report_url": self.url, "image_url": f"{self.url}/os.raw", "checksum": ""}
        defaults |= {"root_partition": 1, "root_filesystem": "ext4"}
        text = templates.document(
            [templates.Action.of_installer("only", function)], defaults | settings, "", 60
        )
        (task,) = yaml.safe_load(text)["tasks"]
        command = [sys.executable, "-P", *task["actions"][0]["command"][1:]]
        self.reports.clear()
        done = subprocess.run(
            ["unshare", "--mount", "sh", "-ec", ISOLATED, self.folder, *command],
            env=task["environment"] | {"PATH": os.environ["PATH"]},
            capture_output=True,
            check=False,
        )
        causes = [one["cause"] for one in self.reports if "cause" in one]
        assert (done.returncode, done.stderr) == (len(causes), b"")
        return "".join(causes)

    def wipe(self, mode, *selectors, whole_machine=False):
        return self.act("erase_disks", mode=mode, disks=list(selectors), whole_machine=whole_machine)


@pytest.fixture
def box(tmp_path):
    require(lab.why_unavailable())
    with Box(tmp_path) as box:
        yield box


def planned(name, *, is_named=False):
    return asdict(DiskSelector.parse(f"serial=S-{name}")) | {"is_named": is_named}


def test_each_kind_of_disk_is_recognized(box):
    small, path = bytes(2 * MIB), {"device/wwid": "naa.600A098038303053", "device/serial": "LUN-1"}
    box.add("nvme0n1", small, wwid="eui.0025388B71B2C3D4", **{"device/serial": "S3Z9 NB0K   "})
    box.add(
        "sda", small, **{"device/serial": "", "device/vpd_pg80": "\0\0\0\x08  ZC1234", "queue/rotational": 0}
    )
    box.add("sdb", small, route="pci/usb2/2-1")
    box.add("sdc", small, route="pci/host3/rport-3:0-1")
    box.add("sdd", small, **path)
    box.add("sde", small, **path)
    box.add("sdf", bytes(65536) + b"\x01\x16\x19\x70".ljust(MIB, b"\0"))
    box.add("sdg", small, ro=1)
    box.add("sr0", small)

    assert not box.act("report_disks")

    nvme, ssd, *others = box.reports[0]["disks"]
    assert (nvme["type"], nvme["serial"], nvme["wwn"], nvme["size"]) == (
        "nvme",
        "S3Z9_NB0K",
        "0025388b71b2c3d4",
        2 * MIB,
    )
    assert (ssd["type"], ssd["serial"], ssd["spared_as"]) == ("ssd", "ZC1234", "")
    assert [one["spared_as"] for one in others] == ["removable", *["shared"] * 3, "read-only"]


def test_a_wipe_erases_the_planned_disks_and_no_other(box):
    first, second, stick = box.add("sda"), box.add("sdb"), box.add("sdc", removable=1)

    assert "does not name: serial=S-sdb" in box.wipe("full", planned("sda"), whole_machine=True)
    assert "No disk matches serial=S-gone" in box.wipe("full", planned("sda"), planned("gone"))
    assert first.read_bytes() == DATA

    assert not box.wipe("quick", planned("sda"), planned("sdc"))
    content = first.read_bytes()
    assert [at for at in range(100) if content[at * MIB : (at + 1) * MIB] != bytes(MIB)] == [
        *range(16, 20),
        *range(36, 64),
        *range(80, 84),
    ]
    assert second.read_bytes() == stick.read_bytes() == DATA

    assert not box.wipe("full", planned("sda"), planned("sdc", is_named=True))
    assert first.read_bytes() == stick.read_bytes() == bytes(len(DATA))
    assert sorted(one["erased"].popitem() for one in box.reports if "erased" in one) == [
        ("serial=S-sda", "full"),
        ("serial=S-sdc", "full"),
    ]


def test_a_disk_that_cannot_be_written_fails_the_wipe_after_the_others(box):
    locked, other = box.add("sda"), box.add("sdb")
    in_use = os.open(box.folder / "dev/sda", os.O_RDONLY | os.O_EXCL)
    box.callback(os.close, in_use)
    assert "The disk serial=S-sda (105 MB, HDD) is not wiped" in box.wipe(
        "full", planned("sda"), planned("sdb")
    )
    assert (locked.read_bytes() == DATA, any(other.read_bytes())) == (True, False)


def test_an_image_is_verified_before_and_after_it_is_written(box):
    disk = box.add("sda", bytes(8 * MIB))
    box.add("sdb", bytes(2 * MIB))
    assert not box.act("find_disk", disk=planned("sdb"))
    assert "The image needs 4.19 MB" in box.act("verify_image")

    assert not box.act("find_disk", disk=planned("sda"))
    assert "The image's checksum is" in box.act("verify_image", checksum=f"sha256:{'0' * 64}")
    box.served = IMAGE[:-512]
    assert "ended 512 bytes early" in box.act("verify_image")
    box.served = IMAGE
    assert not box.act("verify_image", checksum=f"sha256:{hashlib.sha256(IMAGE).hexdigest()}")
    assert not any(disk.read_bytes())

    disk.write_bytes(IMAGE[:-512].ljust(8 * MIB, b"\0"))  # what image2disk makes of a cut download
    assert "does not contain the image" in box.act("read_back")

    box.add("sdc", IMAGE)
    assert "serial=S-sdc (4.19 MB, HDD) has a copy of the same image" in box.act("verify_image")
