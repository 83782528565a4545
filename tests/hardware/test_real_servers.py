"""Virtual servers with empty disks, under the real Tinkerbell, IPMI, iPXE, agent and actions.

Judged by the machines' disks and by the cluster. Each test is long, because each netboot takes minutes.
"""

import hashlib
import os
import re
import time

import pytest

from tests.hardware.real_stack import PROGRAMS, RealStack
from tests.lab import PAUSE_IMAGE, bare_metal, network, wait_until
from tests.lab.bare_metal import Drive
from tests.support import witness
from tests.support.api import step
from tests.support.requirements import require

pytestmark = [
    pytest.mark.slow,
    pytest.mark.alone,
    pytest.mark.timeout(7200),
    pytest.mark.skipif(not PROGRAMS, reason="NODEYARD_TEST_TINKERBELL_PROGRAMS names no folder"),
]

SYSTEM = Drive("NV-SYSTEM", "6G", "nvme")
DATA = Drive("SAS-DATA", "256M", "scsi-hd,wwn=0x5000c500aabbcc01")
STICK = Drive("USB-STICK", "64M", "usb-storage,removable=on")
MIB = 1024 * 1024


@pytest.fixture
def real(bare_rack, stack, lab, mirror, tmp_path):
    require(bare_metal.why_unavailable())
    mirror.add_runtime()  # for the CNI plugins, which Debian's containerd lacks
    with RealStack(lab, stack, tmp_path) as real:
        bare_rack.use(stack, real, **real.settings)
        mirrors = {"registry.k8s.io": f"http://{real.registry}"}
        bare_rack.api.change("clusters", "lab", registry_mirrors=mirrors, yurthub_args={})
        yield real


def fill(server, *drives):
    """Put data on the disks, and return their digests."""
    for drive in drives:
        server.disk(drive).write_bytes(os.urandom(MIB) * (server.disk(drive).stat().st_size // MIB))
    return digests(server, *drives)


def digests(server, *drives):
    return [hashlib.sha256(server.disk(drive).read_bytes()).hexdigest() for drive in drives]


def start_of(server, drive, offset=0):
    with server.disk(drive).open("rb") as file:
        return os.pread(file.fileno(), MIB, offset)


def start_pod(cluster, server):
    """Debian's containerd has pulled an older pause image than the one that the tests' pods use."""
    server.sh(f"ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d {PAUSE_IMAGE}")
    return witness.start_pod(cluster, server, "pod")


def power_of(rack, server):
    rack.sync()
    return rack.api.get(f"hardware/{server.name}/")["power"]


def run(api, workflow, name, state="succeeded", **params):
    """Plan the workflow, and start it from the plan."""
    cluster = {"cluster": "lab"} if workflow == "provision" else {}
    plan = api.finish(
        api.start(workflow, hardware=[name], plan=True, params={"timeout": 900} | params, **cluster)
    )
    return plan, api.finish(api.start(workflow, from_plan=plan["id"]), state, seconds=3600)


def test_uefi_from_power_off_to_an_edge_node_and_back_to_wiped(bare_rack, real, lab, cluster):
    api = bare_rack.api
    real.start()
    server = bare_rack.yard.server([DATA, STICK, SYSTEM], uefi=True, cabled=(False, True))
    untouched = fill(server, DATA, STICK)
    cabled = {"mac": server.mac, "ip": f"{server.address}/24", "gateway": network.NO_ROUTER}
    interfaces = [cabled, {"mac": server.macs[0], "ip": "198.19.0.7/24", "vlan_id": 40}]
    api.add(
        "hardware",
        name=server.name,
        interfaces=interfaces,
        install_disk="serial=NV-SYSTEM",
        **real.bmc_of(server),
    )
    bare_rack.sync()

    plan, _ = run(api, "provision", server.name, mode="edge")

    assert "Erase the disk serial=NV-SYSTEM" in step(plan, "create-workflow")["diff"]
    assert (server.boots, power_of(bare_rack, server)) == (["network", "disk"], "on")
    assert server.sh("findmnt --noheadings --output SOURCE /") == "/dev/nvme0n1p1\n"
    assert digests(server, DATA, STICK) == untouched
    assert re.search(r"(?s)802.1Q id 40.*198.19.0.7/24", server.sh("ip -details address show vlan40"))
    witness.assert_openyurt_node(cluster, server)
    cluster.kubectl("delete", "pod", start_pod(cluster, server), "--grace-period=1")
    real.stack.assert_is_disarmed(server.name)

    identity = "cat /etc/ssh/ssh_host_*_key.pub /etc/machine-id /etc/hostname; sync"
    before = server.sh(identity)
    server.power_off()
    server.plug((False, False))
    server.power_on()
    console = server.home / "console.log"
    logins = console.read_bytes().count(b" login:")
    began = time.monotonic()
    wait_until(lambda: console.read_bytes().count(b" login:") > logins, "a boot without a cable", 600)
    print(f"Without a cable, the machine booted in {time.monotonic() - began:.0f} s.")
    wait_until(lambda: console.read_bytes().count(b"finished at") > 1, "cloud-init to finish", 600)
    server.plug((False, True))
    server.wait_for_ssh()
    assert server.sh(identity) == before
    assert server.sh("grep -c 'restored from cache' /var/log/cloud-init.log") != "0\n"
    assert "wait-online" not in server.sh("systemctl --failed")
    cluster.wait_until_ready(server.name)

    plan, _ = run(api, "deprovision", server.name, wipe="quick")

    assert "Spare the disk serial=USB-STICK" in step(plan, "create-workflow")["diff"]
    assert not server.is_on
    for drive, offset in ((SYSTEM, 0), (SYSTEM, 16 * MIB), (DATA, 0), (DATA, 255 * MIB)):
        assert start_of(server, drive, offset) == bytes(MIB)
    assert digests(server, STICK) == untouched[1:]
    machine = api.get(f"hardware/{server.name}/")
    assert (machine["state"], machine["data_of"]) == ("free", "")
    wait_until(lambda: power_of(bare_rack, server) == "off", "Tinkerbell to read the power", 60)


def test_bios_from_discovery_to_a_node_on_a_bond(bare_rack, real, lab, cluster):
    api = bare_rack.api
    real.start(discovers=True)
    server = bare_rack.yard.server([SYSTEM, DATA, STICK], uefi=False, cabled=(True, False))
    untouched = fill(server, DATA, STICK)

    server.power_on(netboot=True)

    def pending():
        return api.get("hardware/?state=pending")["results"]

    (found,) = wait_until(pending, "the machine to be discovered", 900, interval=2)
    facts = found["facts"]
    assert (facts["maker"], facts["serial"], facts["cpus"]) == ("Lab Works", f"SN-{server.number}", 1)
    assert {one["mac"] for one in facts["interfaces"]} == set(server.macs)
    assert len(facts["disks"]) == 3
    address = {"ip": f"{server.address}/24", "gateway": network.NO_ROUTER}
    settings = {"name": server.name, "uefi": False, "bond_mode": "active-backup"}
    api.expect(200, "POST", f"hardware/{found['name']}/accept/", address | settings | real.bmc_of(server))
    bare_rack.sync()
    assert digests(server, DATA, STICK) == untouched

    # The agent cannot tell that a disk is removable, so the plan has it, and the machine spares it.
    _, wiped = run(api, "wipe", server.name, mode="full")

    assert "Spared serial=USB-STICK" in api.log(wiped["id"], "actions")
    assert not any(server.disk(DATA).read_bytes())
    assert digests(server, STICK) == untouched[1:]
    assert real.stack.names("hardware") == [found["name"]]

    run(api, "inspect", server.name)

    facts = api.get(f"hardware/{server.name}/")["facts"]
    disks = {
        one["serial"]: (one["size"], one["type"], one["wwn"], one["spared_as"]) for one in facts["disks"]
    }
    assert disks["SAS-DATA"] == (256 * MIB, "hdd", "5000c500aabbcc01", "")
    assert (disks["USB-STICK"][3], facts["firmware"], server.is_on) == ("removable", "BIOS", False)

    request = {"selector": "facts/memory-gb>=3,facts/nvme-disks>=1", "count": 1, "cluster": "lab"}
    api.finish(api.start("provision", params={"disk": "size=6GiB", "timeout": 900}, **request), seconds=3600)

    assert server.address in server.sh("ip -brief address show bond0")
    server.plug((False, True))
    server.wait_for_ssh()
    assert start_pod(cluster, server)
