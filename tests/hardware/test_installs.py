"""What goes wrong in an installation. Numbers are those of the fact sheet's failure reports."""

import re

import pytest
import requests

from tests.api.client import key_pair
from tests.hardware.rack import TOKEN
from tests.hardware.stack import CAPT
from tests.hardware.stand_in import DEAD_BMC
from tests.lab import wait_until
from tests.support.api import step

PLANTED = "planted-7f3a9c"
WRITE = "write the image"
pytestmark = pytest.mark.slow


def template(worker="{{ .device_1 }}"):
    action = f"{{name: flash, image: vendor/flash, timeout: 9, environment: {{PASSWORD: {PLANTED}}}}}"
    return f'tasks: [{{name: only, worker: "{worker}", actions: [{action}]}}]'


@pytest.mark.parametrize("stack", ["current", "old"], indirect=True)
def test_a_failed_action_is_named_and_nothing_stays_armed(rack):
    machine = rack.shell()
    machine.stops |= {WRITE: "RUNNING", "enable cloud-init": "FAILED"}
    rack.sync()
    run = rack.start("provision", machine)
    rack.api.until(run, lambda run: run["waiting_for"] == f"the action '{WRITE}' (4 of 9)")
    assert rack.stack.netboots(machine.name) == []  # 9: already, and as the stack has it
    (token,) = TOKEN.findall(rack.stack.user_data(machine.name))
    assert token not in str(rack.stack.list("workflows") + rack.stack.list("templates"))
    url = rack.call_url(machine)
    machine.go_on.set()

    failed = rack.api.finish(run, "failed")
    assert "ended in the state FAILED at the action 'enable cloud-init'" in failed["error"]
    assert rack.api.log(run, "install").count(f"{WRITE}: running") == 1
    rack.stack.assert_is_disarmed(machine.name)

    # 6: however often it is resumed, its missing Workflow is not made again.
    for _ in range(2):
        assert "only one Workflow" in rack.api.finish(rack.api.steer(run, "resume"), "failed")["error"]
    assert rack.call(url, key_pair()[1]).status_code == 202
    assert (
        "without having been installed" in rack.api.finish(rack.api.steer(run, "resume"), "failed")["error"]
    )
    assert (len(rack.tinkerbell.workflows_seen), machine.events) == (1, ["off", "on", "erase /dev/nvme0n1"])
    rack.stack.assert_is_disarmed(machine.name)


def test_each_phase_has_a_deadline_that_names_it(rack):
    unbooted, stuck, silent, unrendered = rack.shell(bmc=None), rack.shell(), rack.shell(), rack.shell()
    stuck.stops[WRITE] = "RUNNING"
    rack.stack.create(
        "templates", "broken", {"data": template("{{ .device_1 }}") + "\n# {{ .missing }} {{ printf }}"}
    )
    rack.sync()
    expected = {
        rack.start("provision", unbooted, boot_timeout=5): "Waited 5 s for the machine to netboot",  # 14
        rack.start("provision", stuck, install_timeout=5): f"Waited 5 s for the action '{WRITE}'",
        rack.start("provision", silent, boot_timeout=8): "to boot its new system and send its callback",  # 10
        rack.start("provision", unrendered, template="broken"): 'no entry for key "missing"',
    }
    for run, text in expected.items():
        assert text in rack.api.finish(run, "failed")["error"]
    for machine in (unbooted, stuck, silent, unrendered):
        rack.stack.assert_is_disarmed(machine.name)
    assert unrendered.events == []
    assert PLANTED not in rack.everything_shown()

    # The call never came, but someone has read the key off the console.
    rack.api.change("nodes", silent.name, host_key=key_pair()[1])
    rack.reach(rack.api.steer(list(expected)[2], "resume"), "host-answers")


def test_a_timeout_of_the_last_action_is_no_failure_and_the_token_is_good_once(rack):  # 1, 2, 13
    machine, key = rack.shell(), key_pair()[1]
    machine.stops["flash"] = "TIMEOUT"
    rack.stack.create("templates", "theirs", {"data": template()})
    rack.sync()
    run = rack.start("provision", machine, template="theirs")
    assert "did not report that it finished" in " ".join(rack.reach(run, "called-home")["warnings"])
    (workflow,) = rack.stack.names("workflows")
    rack.stack.patch("workflows", workflow, status={"state": "RUNNING"})
    url = rack.call_url(machine)

    # Stopped meanwhile, it takes the call all the same, and makes no second Workflow.
    rack.cancel(run)
    rack.stack.assert_is_disarmed(machine.name)
    rack.reach(rack.api.steer(run, "resume"), "called-home")
    assert (rack.call_url(machine), rack.stack.netboots(machine.name)) == (url, [])
    assert rack.call(url, "N/A").status_code == 400
    first, again, other = rack.call(url, key), rack.call(url, key), rack.call(url, key_pair()[1])
    assert (first.status_code, again.status_code, other.status_code) == (202, 202, 409)
    assert (first.json()["verdict"], again.json()["verdict"]) == ("accepted", "repeat")
    assert first.json()["run"] == again.json()["run"] == run
    rack.reach(run, "host-answers")
    assert rack.api.get(f"nodes/{machine.name}/")["host_key"] == key
    assert len(rack.tinkerbell.workflows_seen) == 2  # the other one only tried the template
    rack.stack.assert_is_disarmed(machine.name)


def test_a_workflow_that_vanishes_or_a_call_from_the_old_system_installs_nothing(rack):  # 6
    vanishing, old = rack.shell(bmc=None), rack.shell(bmc=None)
    rack.sync()
    run = rack.start("provision", vanishing)
    assert "has no BMC" in " ".join(rack.reach(run, "agent-started")["warnings"])
    rack.stack.delete("workflows", *rack.stack.names("workflows"))
    assert "Someone has deleted the Workflow" in rack.api.finish(run, "failed", seconds=20)["error"]

    run = rack.start("provision", old)
    rack.reach(run, "agent-started")
    rack.call(rack.call_url(old), key_pair()[1])
    assert "has booted its old system" in rack.api.finish(run, "failed", seconds=20)["error"]
    assert len(rack.tinkerbell.workflows_seen) == 2
    rack.stack.assert_is_disarmed(old.name)


def test_earlier_workflows_go_as_planned_and_one_interface_boots(rack):  # 3, 4, 8, 12
    def interface(mac, **dhcp):
        return {"dhcp": {"mac": mac} | dhcp, "netboot": {"allowPXE": True}}

    booting = interface("52:54:00:aa:00:02", ip={"address": "127.6.0.1", "netmask": "255.0.0.0"})
    machine = rack.shell(
        interfaces=[interface("52:54:00:aa:00:01"), booting], agentID="serial-7", userData=PLANTED
    )
    machine.agent_id, machine.stops = "serial-7", {"flash": "RUNNING"}
    rack.stack.create("templates", "theirs", {"data": template()})
    for name, worker in {
        "a-ended": "serial-7",
        "b-stuck": "52:54:00:AA:00:01",
        "c-other": "52:54:00:bb:00:01",
    }.items():
        rack.stack.create("workflows", name, {"templateRef": "theirs", "hardwareMap": {"device_1": worker}})
    wait_until(lambda: all(one.get("status") for one in rack.stack.list("workflows")), "their rendering")
    rack.stack.patch("workflows", "a-ended", status={"state": "SUCCESS"})
    rack.sync()

    plan = rack.run("provision", machine, plan=True, template="theirs")
    assert (
        step(plan, "earlier-workflows")["diff"]
        == "Delete the Workflow a-ended\nDelete the Workflow b-stuck\n"
    )
    assert re.match(
        "Allow netboot only on the interface 52:54:00:aa:00:02.*\nDelete the machine's existing user data",
        step(plan, "prepare-boot")["diff"],
    )
    rack.api.expect(404, "GET", f"nodes/{machine.name}/")

    run = rack.api.start("provision", from_plan=plan["id"])
    rack.reach(run, "install")
    rack.cancel(run)
    assert (rack.stack.names("workflows"), rack.stack.names("templates")) == (["c-other"], ["theirs"])
    rack.stack.assert_is_disarmed(machine.name)
    assert PLANTED not in rack.everything_shown()


def test_a_machine_that_cluster_api_takes_is_left_alone(rack):  # 5, 11
    late, robbed, dead, api = rack.shell(), rack.shell(), rack.shell(bmc=DEAD_BMC), rack.api
    rack.sync()
    failed = rack.run("provision", dead, state="failed")
    assert ("no route to host" in failed["error"], failed["changed"]) == (True, False)

    plan = rack.run("provision", late, plan=True)
    rack.stack.patch("hardware", late.name, metadata={"labels": CAPT}, spec={"userData": PLANTED})
    failed = api.finish(api.start("provision", from_plan=plan["id"]), "failed")
    assert ("is taken by capi/capi-1" in failed["error"], failed["changed"]) == (True, False)

    # It is taken after our claim, between two power actions.
    rack.tinkerbell.plays = ("controller",)
    run = rack.start("provision", robbed)
    rack.reach(run, "power-off")
    rack.stack.patch("hardware", robbed.name, metadata={"labels": CAPT}, spec={"userData": PLANTED})
    assert "is taken by capi/capi-1" in api.finish(run, "failed")["error"]
    rack.tinkerbell.plays = ("controller", "bmc")
    rack.run("deprovision", robbed)
    for machine in (late, robbed):
        assert (rack.stack.owner(machine.name), rack.stack.user_data(machine.name)) == ("capi-1", PLANTED)
    assert (late.events, robbed.events, rack.tinkerbell.workflows_seen) == ([], [], {})


def test_power_and_a_bmc_that_fails(rack):  # 5
    machine, api = rack.shell(), rack.api
    rack.sync()
    for action in ("on", "cycle", "off"):
        rack.run("power", machine, action=action)
    assert (machine.events, rack.stack.names("jobs")) == (["on", "cycle", "off"], [])

    machine.bmc_fails = True
    failed = rack.run("provision", machine, state="failed")
    assert "the chassis is open" in failed["error"]
    rack.stack.assert_is_disarmed(machine.name)
    api.roll_back(failed["id"])
    assert rack.stack.owner(machine.name) is None
    api.expect(404, "GET", f"nodes/{machine.name}/")

    run = rack.run("provision", machine, state="failed")["id"]
    machine.bmc_fails = False
    rack.stack.create("workflows", "meanwhile", {"templateRef": "x", "hardwareRef": machine.name})
    assert "has created the Workflow meanwhile" in api.finish(api.steer(run, "resume"), "failed")["error"]
    assert machine.events == ["on", "cycle", "off"]
    rack.stack.delete("workflows", "meanwhile")
    rack.reach(api.steer(run, "resume"), "called-home")
    rack.cancel(run)

    # It is released only once it is off.
    machine.bmc_fails = True
    failed = rack.run("deprovision", machine, state="failed")
    assert rack.stack.owner(machine.name)
    machine.bmc_fails = False
    api.finish(api.steer(failed["id"], "resume"))
    assert (machine.state, rack.stack.owner(machine.name)) == ("off", None)
    api.expect(409, "POST", f"runs/{run}/resume/")


def test_what_happened_to_its_node_since_stops_a_resume_and_a_rollback(rack, cluster):
    deleted, joined, stray, api = rack.shell(), rack.machine(), rack.shell(), rack.api
    deleted.bmc_fails = joined.bmc_fails = True
    rack.stack.create("templates", "stray", {"data": template("52:54:00:bb:00:01")})
    rack.sync()
    assert (
        "a task for a machine other than"
        in rack.run("provision", stray, state="failed", template="stray")["error"]
    )
    assert stray.events == []
    first, second = (rack.run("provision", machine, state="failed")["id"] for machine in (deleted, joined))

    api.expect(204, "DELETE", f"nodes/{deleted.name}/")
    assert "has been deleted" in api.finish(api.steer(first, "resume"), "failed")["error"]

    joined.host.power_on()
    cluster.join_by_hand(joined.host)
    api.change("nodes", joined.name, credential="lab")
    api.run("probe", joined.name)
    rollback = api.finish(api.steer(second, "rollback"), "failed")
    assert "has become a live node since the run that is being rolled back" in rollback["error"]
    assert rack.stack.owner(joined.name)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("bare_rack", [{"WORKER_THREADS": 4, "LEASE_SECONDS": 30}], indirect=True)
def test_two_hundred_parked_installs_hold_no_thread(rack):
    machines = [rack.shell(bmc=None) for _ in range(200)]
    rack.sync()
    batch = rack.api.start("provision", count=200, parallelism=200, cluster="lab")

    def children(state):
        return rack.api.get(f"runs/?parent__id={batch}&state={state}&limit=200")["results"]

    def is_idle():
        headers = {"Authorization": f"Bearer {rack.api.token}"}
        metrics = requests.get(f"{rack.site.url}/metrics", headers=headers, timeout=30).text
        return re.search(r"nodeyard_worker_busy_threads\{.*\} 0", metrics) and len(children("waiting")) == 200

    wait_until(lambda: len(rack.tinkerbell.workflows_seen) == 200, "all Workflows", timeout=900, interval=2)
    wait_until(is_idle, "a moment when all are parked and no thread is busy")
    rack.api.run("probe", rack.cluster.control_plane.name)

    rack.tinkerbell.switch(machines[-1], {"oneTimeBootDeviceAction": {"device": ["pxe"]}})
    rack.tinkerbell.switch(machines[-1], {"powerAction": "on"})
    (run,) = rack.api.get(f"runs/?hardware__name={machines[-1].name}")["results"]
    rack.reach(run["id"], "called-home")
