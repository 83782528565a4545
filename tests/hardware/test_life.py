"""From a powered-off machine to a Ready node and back, on lab hosts with Debian's cloud-init."""

import signal

import pytest

from tests.clusters.plot import LAB_SETTINGS, assert_control_planes, assert_voters
from tests.hardware.rack import TOKEN
from tests.hardware.stand_in import StandIn
from tests.support import witness
from tests.support.api import changed_steps, step

FREE = {"labels": {"rack": "a1"}}


@pytest.mark.slow
def test_one_call_takes_three_machines_to_ready_and_deprovision_frees_them(rack, cluster):
    api, stack = rack.api, rack.stack
    machines = [rack.machine(**FREE) for _ in range(3)]
    elsewhere = rack.shell(labels={"rack": "b2"})
    edge = machines[0]
    rack.sync()
    assert rack.run("provision", edge, plan=True, mode="edge")["changed"]
    assert (edge.events, stack.owner(edge.name)) == ([], None)

    rack.site.arm("provision.create-workflow.during", signal.SIGKILL)
    overrides = {edge.name: {"mode": "edge"}}
    batch = api.start("provision", selector="rack=a1", count=3, cluster="lab", overrides=overrides)
    run, deaths = rack.site.see_through(api, batch)

    assert deaths == 1
    assert len(rack.tinkerbell.workflows_seen) == 3
    for machine in machines:
        assert machine.events == ["off", "on", "erase /dev/nvme0n1"]
        assert witness.is_ready(cluster.get("node", machine.name))
        assert witness.goes_through_hub(machine.host) == (machine is edge)
        assert api.get(f"nodes/{machine.name}/")["host_key"] == machine.host.host_key
        assert stack.owner(machine.name).startswith("nodeyard_")
        stack.assert_is_disarmed(machine.name)
    assert (elsewhere.events, stack.owner(elsewhere.name)) == ([], None)
    assert [one["verdict"] for one in api.get("deliveries/")["results"]] == ["accepted"] * 3
    for child in run["children"]:
        assert "Action 4 of 9, write the image: success" in api.log(child, "install")
    assert not TOKEN.search(rack.everything_shown())

    assert "may be running the live node" in rack.refused("provision", edge)["detail"]
    assert rack.refused("power", edge, action="off")["field"] == "params.confirm"

    rack.run("deprovision", *machines)
    for machine in machines:
        assert cluster.get("node", machine.name) is None
        assert (machine.state, stack.owner(machine.name)) == ("off", None)
        assert api.get(f"hardware/{machine.name}/")["state"] == "free"
        api.expect(404, "GET", f"nodes/{machine.name}/")
        stack.assert_is_disarmed(machine.name)
    assert not rack.run("deprovision", edge)["changed"]


@pytest.mark.slow
def test_a_live_node_is_drained_and_reinstalled_once_its_name_is_typed(rack, cluster):
    api, machine = rack.api, rack.machine()
    host = machine.host
    host.power_on()
    cluster.join_by_hand(host)
    rack.sync()

    # Only the cluster knows of it.
    failed = rack.run("provision", machine, state="failed")
    assert ("is already in use" in failed["error"], failed["changed"]) == (True, False)
    api.run("adopt", cluster.control_plane.name, cluster="lab")
    assert rack.refused("provision", machine, confirm="another")["field"] == "params.confirm"
    api.expect(409, "POST", "runs/", {"workflow": "provision", "count": 1, "cluster": "lab"})

    witness.start_pod(cluster, host, "tenant")
    before = cluster.get("node", host.name)["metadata"]["uid"], host.host_key
    plan = rack.run("provision", machine, plan=True, confirm=machine.name)
    assert f"default/{host.name}-tenant" in step(plan, "drain")["diff"]
    assert (machine.events, rack.stack.owner(machine.name)) == ([], None)

    for point in (
        "claim.during",
        "enter-node.after",
        "prepare-boot.during",
        "netboot.during",
        "remove-objects.during",
    ):
        rack.site.arm(f"provision.{point}", signal.SIGKILL)
    run, deaths = rack.site.see_through(api, api.start("provision", from_plan=plan["id"]))
    assert (deaths, machine.events) == (5, ["off", "on", "erase /dev/nvme0n1"])
    assert [name for name in changed_steps(run) if step(plan, name)["verdict"] != "needed"] == []
    assert cluster.get("node", host.name)["metadata"]["uid"] != before[0]
    assert api.get(f"nodes/{host.name}/")["host_key"] == host.host_key != before[1]
    assert cluster.get("pod", f"{host.name}-tenant") is None

    # Its Hardware and its machine are both gone: that must not keep it for ever.
    rack.stack.delete("hardware", machine.name)
    host.power_off()
    rack.sync()
    api.expect(409, "DELETE", f"hardware/{machine.name}/")
    freed = rack.run("deprovision", machine, host_gone=True, confirm=machine.name)
    assert "does not power off" in " ".join(freed["warnings"])
    assert cluster.get("node", host.name) is None
    assert api.get(f"nodes/{host.name}/")["cluster"] is None  # `provision` did not add it
    api.expect(204, "DELETE", f"hardware/{machine.name}/")


@pytest.mark.slow
@pytest.mark.parametrize("stack", ["old"], indirect=True)
def test_entered_hardware_becomes_a_control_plane_through_the_old_dialect(bare_rack, stack, lab):
    rack, api = bare_rack, bare_rack.api
    first, host = rack.yard.host(), rack.yard.boot()
    first.load_control_plane_images()
    host.power_off()
    api.add("clusters", name="prod")
    api.finish(api.start("create-cluster", first.name, cluster="prod", params=LAB_SETTINGS), seconds=400)

    with StandIn(stack, lab.gateway) as stand_in:
        rack.use(stack, stand_in)
        machine = stand_in.add(host.name, host.mac, host)
        machine.on_boot = host.load_control_plane_images
        bmc = {"bmc_address": "127.0.0.1", "bmc_username": "root", "bmc_password": "calvin"}
        interfaces = [{"mac": host.mac.upper().replace(":", "-"), "ip": f"{host.address}/24"}]
        api.add("hardware", name=host.name, interfaces=interfaces, disks=["/dev/sda"], **bmc)
        request = {"hardware": [host.name], "cluster": "prod", "params": {"role": "control-plane"}}
        api.finish(api.start("provision", **request), seconds=400)
        assert_control_planes(first, host)
        assert_voters(first, host)

        api.finish(api.start("deprovision", host.name, params={"role": "control-plane"}), seconds=400)
        assert_voters(first)
        assert (machine.state, stack.owner(host.name)) == ("off", None)
