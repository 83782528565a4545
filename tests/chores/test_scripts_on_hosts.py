"""A site's scripts on lab hosts. The host's own record of what ran is the judge."""

import signal

import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import step

pytestmark = pytest.mark.timeout(1200)
SECRET = "it's a $(secret)\nof two lines"
POINTS = ["before-join", "after-join", "before-drain", "after-drain", "after-uncordon", "before-reset"]
NOTE = 'echo "$NODEYARD_WHEN" >>/var/tmp/ran\n'


def ran(host):
    return (
        host.sh("cat /var/tmp/ran 2>/dev/null; rm -f /var/tmp/ran").split()
        if host.exists("/var/tmp/ran")
        else []
    )


def test_scripts_follow_a_node_through_its_life_and_a_kill(open_site, cluster):
    site, yard = open_site("embedded", LEASE_SECONDS=4)
    api, host = yard.api, yard.host()
    api.add("secrets", name="token", cluster="lab", value=SECRET)
    api.add("scripts", name="note", cluster="lab", text=NOTE, when=POINTS)
    api.add("scripts", name="elsewhere", cluster="lab", text="exit 1", when=POINTS, selector="rack=b2")
    agent = {
        "text": "#!/bin/bash\necho agent >>/var/tmp/ran; echo begun; sleep 6; "
        'echo "$TOKEN" | tee /etc/agent\nsleep 999 &',
        "check_text": 'touch /var/tmp/checked; echo "$TOKEN"; [ "$(cat /etc/agent)" = "$TOKEN" ]',
    }
    api.add(
        "scripts",
        name="agent",
        cluster="lab",
        when=["after-join"],
        secrets={"TOKEN": "token"},
        selector="rack=a1",
        **agent,
    )

    plan = api.run("join", host.name, cluster="lab", params={"labels": {"rack": "a1"}}, plan=True)
    assert "tee /etc/agent" in step(plan, "after-join-script-3")["diff"]
    assert not host.exists("/var/tmp/checked")
    site.arm("join.after-join-script-3.during", signal.SIGKILL)
    _, kills = site.see_through(api, run := api.start("join", from_plan=plan["id"]))
    assert (kills, ran(host), host.read("/etc/agent").decode()) == (
        1,
        ["before-join", "agent", "after-join"],
        f"{SECRET}\n",
    )
    assert "[hidden]" in api.log(run, "after-join-script-3")
    assert not host.sh("pgrep -f 'slee[p] 999' || true; ls /run | grep nodeyard-script || true")
    assert not api.run("join", host.name)["changed"]

    host.sh("rm /etc/agent")
    assert api.run("check", host.name)["changed"]
    assert [one["aspect"] for one in api.get("drift/")["results"]] == ["scripts"]
    api.run("repair", host.name)
    assert (ran(host), api.get("drift/")["results"]) == (["agent"], [])
    assert not api.run("run-script", cluster="lab", params={"script": "agent"})["changed"]

    api.add(
        "scripts",
        name="gate",
        cluster="lab",
        when=["before-drain"],
        text="echo degraded; exit $(cat /var/tmp/gate)",
    )
    host.write("/var/tmp/gate", "3")
    failed = api.run("drain", host.name, state="failed")
    assert "gate on" in failed["error"]
    assert "exit status 3: degraded" in failed["error"]
    host.write("/var/tmp/gate", "75")
    api.until(api.steer(failed["id"], "resume"), lambda run: "the script gate" in (run["waiting_for"] or ""))
    assert (witness.is_cordoned(cluster, host), ran(host)) == (False, [])
    host.write("/var/tmp/gate", "0")
    api.finish(failed["id"])
    api.run("uncordon", host.name)
    api.run("reset", host.name)
    assert ran(host) == [*POINTS[2:5], *POINTS[2:4], "before-reset"]

    assert len(api.get("audit/?action=script.run&target=agent")["results"]) == 2
    for one in api.get("runs/")["results"]:
        api.chunks(one["id"])
    assert not any(part in "".join([*api.answers, site.output]) for part in ("$(secret)", "of two lines"))


@pytest.mark.slow
def test_a_script_is_never_started_again_unasked(yard, request):
    api, host = yard.api, yard.joined()
    api.add("scripts", name="once", cluster="lab", text="echo once >>/var/tmp/ran; sleep 5; exit 1")
    request.addfinalizer(lambda: api.expect(204, "DELETE", "scripts/once/"))

    def begin(run_id=None):
        run_id = run_id or api.start("run-script", host.name, params={"script": "once"})
        wait_until(lambda: host.exists("/var/tmp/ran"), "the script")
        return run_id

    run = begin()
    host.sh("pkill -f '^sshd-sessio[n]'")
    assert ("exit status 1" in api.finish(run, "failed")["error"], ran(host)) == (True, ["once"])

    api.change("scripts", "once", text="echo edited >>/var/tmp/ran; sync; sleep 60")
    begin(api.steer(run, "resume"))
    host.power_off()
    host.power_on()
    assert ("outcome is unknown" in api.finish(run, "failed")["error"], ran(host)) == (True, ["edited"])

    api.finish(api.steer(begin(), "cancel"), "cancelled", seconds=30)
    assert (ran(host), host.sh("pgrep -f 'slee[p] 60' || true")) == (["edited"], "")

    run = begin()
    host.power_off()
    api.until(run, lambda run: "another attempt" in (run["waiting_for"] or ""), seconds=90, every=0.5)
    assert "may still be running" in api.finish(api.steer(run, "cancel"), "failed", seconds=60)["error"]
    host.power_on()
    assert ran(host) == ["edited"]

    api.change("scripts", "once", timeout=2)
    assert "time limit of 2 s" in api.finish(begin(), "failed")["error"]
    api.change("scripts", "once", text="true", check_text="echo missing; false")
    error = api.run("run-script", host.name, params={"script": "once"}, state="failed")["error"]
    assert "had no effect. Its check exits with 1: missing" in error

    api.change("scripts", "once", when=["before-drain"], check_text="")
    with yard.without_ssh_to(host):
        for plan in (True, False):
            failed = api.run("drain", host.name, plan=plan, state="failed")
            assert (failed["changed"], len(failed["problems"])) == (False, 1)
            assert "The script once cannot run" in failed["error"]
