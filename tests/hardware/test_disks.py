"""Discovery, inspection, the choice of a disk, and wiping, against the Tinkerbell stand-in."""

from dataclasses import replace

import pytest

from nodes.disks import Disk
from tests.api.client import key_pair
from tests.hardware.stand_in_machine import Machine
from tests.support.api import step

STICK = Disk("sdb", 16 * 10**9, serial="stick", spared_as="removable")


def erasures(plan):
    return [line for line in step(plan, "create-workflow")["diff"].splitlines() if line.startswith("Erase")]


def install(rack, machine, **params):
    """Provision a machine without a host, up to its callback."""
    run = rack.start("provision", machine, **params)
    rack.reach(run, "called-home")
    rack.call(rack.call_url(machine), key_pair()[1])
    rack.reach(run, "host-answers")
    rack.cancel(run)


def test_a_discovered_machine_is_accepted_inspected_and_chosen_by_its_facts(rack):
    api, small = rack.api, rack.shell()
    small.memory_gb = 16
    machine = Machine("found", "52:54:00:cc:00:02")
    machine.macs.insert(0, "52:54:00:cc:00:01")
    machine.disks.append(STICK)
    name = rack.tinkerbell.discover(machine)
    rack.sync()

    (pending,) = api.get("hardware/?state=pending")["results"]
    assert (pending["name"], pending["state"], pending["facts"]["serial"]) == (name, "pending", "SN-found")
    assert [one["name"] for one in api.get("hardware/?state=free")["results"]] == [small.name]
    assert "not accepted yet" in rack.refused("wipe", machine)["detail"]

    bmc = {"bmc_address": "127.0.0.1", "bmc_port": 6230, "bmc_username": "root", "bmc_password": "calvin"}
    api.expect(200, "POST", f"hardware/{name}/accept/", {"name": "m7", "ip": "127.5.9.7/24"} | bmc)
    machine.name = "m7"
    rack.sync()
    spec = rack.stack.get("hardware", name)["spec"]
    assert [one["dhcp"]["mac"] for one in spec["interfaces"]] == machine.macs[::-1]
    assert (spec["agentID"], spec["auto"]["enrollmentEnabled"]) == (machine.agent_id, False)
    assert rack.stack.get("machines", f"bmc-{name}")["spec"]["connection"]["providerOptions"] == {
        "ipmitool": {"port": 6230}
    }
    assert (rack.stack.netboots(name), machine.events) == ([], [])
    assert "serial=found-boot (up to 481 GB, NVMe)" in rack.refused("provision", machine)["detail"]
    by_facts = {"workflow": "provision", "cluster": "lab", "selector": "facts/cpus>8", "count": 1}
    assert "skips m7, for example: No install disk" in api.expect(409, "POST", "runs/", by_facts)["detail"]

    machine.memory_gb = 128
    rack.run("inspect", machine, small)
    rack.sync()
    facts = api.get("hardware/m7/")["facts"]
    assert (facts["memory"], facts["disks"][0]["size"], facts["disks"][2]["spared_as"]) == (
        2**37,
        480 * 10**9,
        "removable",
    )
    assert (machine.events, rack.stack.owner(name)) == (["off", "on", "off"], None)
    rack.stack.assert_is_disarmed(name)

    request = {"selector": "facts/memory-gb>=64,facts/nvme-disks>=1", "cluster": "lab", "plan": True}
    plan = api.finish(api.start("provision", count=1, params={"disk": "size=480GB"}, **request))
    (plan,) = api.children(plan).values()
    assert erasures(plan) == ["Erase the disk serial=found-boot (480 GB, NVMe)"]


@pytest.mark.slow
def test_the_planned_disk_is_found_again_under_another_name_or_nothing_is_erased(rack):
    machine = rack.shell(disks=[{"device": "/dev/sda"}])
    boot, data = machine.disks
    machine.disks = [replace(boot, name="sda", type="ssd"), replace(data, name="sdb")]
    rack.sync()
    assert "Run `inspect`" in rack.refused("provision", machine, disk="size=480GB")["remedy"]
    rack.run("inspect", machine)
    assert rack.stack.get("hardware", machine.name)["spec"]["agentID"] == machine.agent_id

    machine.disks = [replace(data, name="sda"), replace(boot, name="sdb", type="ssd")]
    install(rack, machine)
    assert [one for one in machine.events if one.startswith("erase")] == ["erase /dev/sdb"]

    machine.events.clear()
    machine.disks[1] = replace(machine.disks[1], serial="replaced")
    failed = rack.run("provision", machine, state="failed", disk=f"serial={boot.serial}")
    assert f"No disk matches serial={boot.serial}" in failed["error"]
    assert machine.events == ["off", "on"]
    assert rack.api.get(f"hardware/{machine.name}/")["facts"]["disks"][1]["serial"] == "replaced"


@pytest.mark.slow
@pytest.mark.parametrize("stack", ["current", "old"], indirect=True)
def test_a_clusters_data_stays_with_that_cluster_until_every_disk_is_wiped(rack):
    api, machine = rack.api, rack.shell()
    machine.disks.append(STICK)
    rack.sync()
    install(rack, machine)
    assert "`deprovision` with `wipe`" in rack.refused("wipe", machine)["remedy"]

    machine.events.clear()
    released = rack.run("deprovision", machine)
    assert (machine.events, "are not erased" in " ".join(released["warnings"])) == (["off"], True)
    assert api.get(f"hardware/{machine.name}/")["data_of"] == "lab"

    partly = rack.run("wipe", machine, disks=["serial=stick", f"serial={machine.name}-boot"], mode="full")
    assert machine.events[3:-1] == ["wipe /dev/sdb full", "wipe /dev/nvme0n1 full"]
    assert f"have not been erased: serial={machine.name}-data" in " ".join(partly["warnings"])
    assert api.get(f"hardware/{machine.name}/")["data_of"] == "lab"

    # A disk that no plan has named stops the wipe, and the machine stays claimed.
    machine.events.clear()
    machine.disks.append(Disk("sdc", 10**12, serial="added"))
    assert "does not name: serial=added" in rack.run("wipe", machine, state="failed")["error"]
    assert (machine.events, bool(rack.stack.owner(machine.name))) == (["off", "on"], True)
    rack.stack.assert_is_disarmed(machine.name)

    rack.run("inspect", machine)
    assert rack.stack.owner(machine.name)

    machine.events.clear()
    plan = rack.run("deprovision", machine, plan=True, wipe="quick")
    assert len(erasures(plan)) == 3
    api.finish(api.start("deprovision", from_plan=plan["id"]))
    assert machine.events == [
        "off",
        "on",
        *(f"wipe /dev/{one} quick" for one in ("nvme0n1", "sda", "sdc")),
        "off",
    ]
    assert (api.get(f"hardware/{machine.name}/")["data_of"], rack.stack.owner(machine.name)) == ("", None)
    rack.stack.assert_is_disarmed(machine.name)


@pytest.mark.slow
def test_wipes_of_single_disks_add_up_until_the_next_installation(rack):
    machine = rack.shell()
    rack.sync()

    def data_after_erasing(disk):
        rack.run("wipe", machine, disks=[f"serial={machine.name}-{disk}"])
        return rack.api.get(f"hardware/{machine.name}/")["data_of"]

    for first in ("data", "boot"):
        install(rack, machine)
        rack.run("deprovision", machine)
        assert data_after_erasing(first) == "lab"
    assert data_after_erasing("data") == ""


@pytest.mark.slow
def test_a_wipe_that_times_out_is_no_success(rack):
    machine = rack.shell()
    rack.sync()
    rack.run("inspect", machine)
    machine.stops["erase the disks and read them back"] = "TIMEOUT"
    assert "TIMEOUT" in rack.run("wipe", machine, state="failed")["error"]
    assert rack.stack.owner(machine.name)
