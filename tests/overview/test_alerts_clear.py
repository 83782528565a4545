"""Every kind of alert is brought about, its button is followed, and the alert goes."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from nodes.hardware.models import Stack as StackRow
from nodes.models import Cluster, Credential, Node
from provisioning.live.models import Outage
from provisioning.pages.alerts.base import Kind
from provisioning.schedules import scheduler
from provisioning.schedules.models import Schedule
from provisioning.tinkerbell import syncing
from tests.browser import samples
from tests.clusters import etcd_trouble
from tests.clusters.plot import LAB_SETTINGS, assert_control_planes, assert_voters
from tests.hardware.stack import Stack
from tests.lab import Cluster as LabCluster
from tests.lab import wait_until
from tests.overview.console import Console, work
from tests.support import aging, witness
from tests.support.yard import Yard
from tests.teams.people import user

CASES = []
ON_LAB_HOSTS = (pytest.mark.lab, pytest.mark.slow)


def clears(*kinds, marks=()):
    def register(case):
        CASES.append(pytest.param(case, set(kinds), marks=marks, id=case.__name__))
        return case

    return register


def yard_of(console, fixture):
    settings = fixture("settings")
    settings.NODEYARD_MIRROR_URL = fixture("mirror").url
    settings.NODEYARD_CHECK_SCHEDULE = settings.NODEYARD_SNAPSHOT_SCHEDULE = "0 0 29 2 *"  # not during a test
    return Yard(console.api, fixture("lab"))


@clears(Kind.HOST_KEY, Kind.EMPTY_CREDENTIAL, Kind.NOT_SCHEDULED, Kind.SCHEDULE_OVERDUE)
def in_the_inventory(console, fixture):
    visitor = console.visitor
    samples.inventory()
    Node.objects.filter(name="web1").update(offered_host_key=samples.host_key())
    Credential.objects.create(name="imported", username="ops")
    undecided = {"check_schedule": "", "snapshot_schedule": ""}
    Cluster.objects.update(**undecided, undecided_schedules=list(undecided))

    def save(label, value):
        visitor.fill({label: value})
        with console.page.expect_navigation():
            console.page.locator("main form button.primary").click()

    fingerprint = Node.objects.get(name="web1").offered_host_key_fingerprint
    console.clear(Kind.HOST_KEY, "Check the key", lambda: save("Fingerprint of the new key", fingerprint))
    key = samples.private_key()
    console.clear(Kind.EMPTY_CREDENTIAL, "Add a key or password", lambda: save("Private key", key))
    console.clear(Kind.NOT_SCHEDULED, "Schedule them")
    assert dict(Schedule.objects.values_list("workflow", "cron")) == {
        "check": "0 * * * *",
        "etcd-snapshot": "30 2 * * *",
    }

    Schedule.objects.update(due_at=timezone.now() - timedelta(hours=1))
    assert "nodeyard worker" in console.text(Kind.SCHEDULE_OVERDUE)
    console.clear(Kind.SCHEDULE_OVERDUE, None, scheduler.start_due)


@clears(
    *(Kind.NOT_JOINED, Kind.WRONG_MODE, Kind.DRIFT, Kind.NOT_READY, Kind.UNREACHABLE),
    *(Kind.APPROVAL_NEEDED, Kind.APPROVAL_GIVEN),
    marks=ON_LAB_HOSTS,
)
def on_a_worker(console, fixture):
    api, cluster = console.api, fixture("cluster")
    with yard_of(console, fixture) as yard:
        yard.adopt(cluster)
        host = yard.host({"cluster": "lab"})
        api.run("probe", host.name)
        console.clear(Kind.NOT_JOINED, "Join", console.run)

        api.change("nodes", host.name, mode="edge")
        console.clear(Kind.WRONG_MODE, "Convert", console.run)
        witness.assert_openyurt_node(cluster, host)
        api.change("nodes", host.name, mode="plain")
        console.clear(Kind.WRONG_MODE, "Revert", console.run)

        host.sh("systemctl disable --quiet containerd")
        api.run("check", host.name)
        console.clear(
            Kind.DRIFT, "Repair or accept", lambda: (console.visitor.follow("Repair"), console.run())
        )
        assert witness.unit(host, "containerd") == "enabled active"

        host.sh("systemctl stop kubelet")
        api.run("probe", host.name)
        host.sh("systemctl start kubelet")
        cluster.wait_until_ready(host.name)
        console.clear(Kind.NOT_READY, "Check again", console.run)

        host.sh("systemctl stop ssh")
        api.run("check", host.name, state="failed")
        host.sh("systemctl start ssh")
        host.wait_for_ssh()
        console.clear(Kind.UNREACHABLE, "Probe again", console.run)

        api.change("clusters", "lab", requires_approval=True)
        bob = Client()
        bob.force_login(user("bob", "operator"))
        bob.post("/runs/new/?workflow=reset", {"nodes": host.name, "cluster": "lab"})
        work()
        console.clear(Kind.APPROVAL_NEEDED, "Review the plan", lambda: console.visitor.press("Approve"))
        console.clear(Kind.APPROVAL_GIVEN, "Start the run", console.start_plan)
        witness.assert_has_left(cluster, host)


@clears(Kind.UNFINISHED_ROTATION, Kind.DOWN, marks=ON_LAB_HOSTS)
def after_a_worker_has_died(console, fixture):
    api, cluster, lab = console.api, fixture("cluster"), fixture("lab")
    with yard_of(console, fixture) as yard:
        yard.adopt(cluster)
        api.add("credentials", name="workers", username=lab.username, private_key=lab.private_key)
        host, spare = (yard.host({"credential": "workers"}) for _ in range(2))
        api.run("rotate-ssh-key", host.name)
        console.clear(Kind.UNFINISHED_ROTATION, "Finish the rotation", console.run)

        api.run("join", host.name, cluster="lab", params={"verify": False})
        host.sh("systemctl stop kubelet")
        api.run("probe", host.name)
        host.power_off()
        nodes = Node.objects.filter(name=host.name)
        Outage.objects.create(node=nodes.get(), began_at=timezone.now() - timedelta(hours=1))
        nodes.update(mode="edge")
        assert console.text(Kind.DOWN) == ""
        nodes.update(mode="plain")
        console.clear(Kind.DOWN, "Replace", lambda: console.run({"Spare": spare.name, "Confirm": host.name}))


@clears(
    *(
        Kind.ETCD_UNKNOWN,
        Kind.READINESS_UNKNOWN,
        Kind.SCHEDULE_FAILED,
        Kind.SCHEDULE_MISSED,
        Kind.FAILED_SYNC,
    ),
    marks=ON_LAB_HOSTS,
)
def after_an_outage(console, fixture):
    api, cluster = console.api, fixture("cluster")
    plane = cluster.control_plane

    def let_its_time_come(ago):
        Schedule.objects.update(due_at=timezone.now() - ago)
        scheduler.start_due()
        work()

    with yard_of(console, fixture) as yard:
        yard.adopt(cluster)
        assert Schedule.objects.count() == 2
        api.change("clusters", "lab", snapshot_schedule="")
        for kind, button in (
            (Kind.READINESS_UNKNOWN, "Check again"),
            (Kind.ETCD_UNKNOWN, "Check health"),
        ):
            plane.sh("systemctl stop ssh")
            try:
                let_its_time_come(timedelta(seconds=1))
            finally:
                plane.sh("systemctl start ssh")
            plane.wait_for_ssh()
            assert "over SSH" in console.text(kind)
            console.clear(kind, button, console.run)
        console.clear(Kind.SCHEDULE_FAILED, "Run it now", console.run)
        let_its_time_come(timedelta(hours=1))
        console.clear(Kind.SCHEDULE_MISSED, "Run it now", console.run)

        api.change("clusters", "lab", check_schedule="", snapshot_schedule="0 0 1 1 *", snapshots_kept=1)
        api.run("etcd-snapshot", cluster="lab")
        for _ in range(2):
            let_its_time_come(timedelta(seconds=1))
        assert sorted(one["reason"] for one in api.get("snapshots/")["results"]) == ["requested", "scheduled"]

        stack = Stack(cluster, fixture("tmp_path"))
        api.add("stacks", name="dc", kubeconfig=stack.kubeconfig)
        sync = lambda: syncing.sync(StackRow.objects.get().pk)  # noqa: E731
        bindings = cluster.get("rolebindings", None, "--namespace", stack.namespace)
        cluster.kubectl("delete", "rolebindings", "--all", "--namespace", stack.namespace)
        sync()
        for binding in bindings["items"]:
            cluster.apply(
                binding | {"metadata": {key: binding["metadata"][key] for key in ("name", "namespace")}}
            )
        console.clear(Kind.FAILED_SYNC, "Sync again", sync)


@clears(
    *(Kind.ETCD_NOT_REDUNDANT, Kind.ETCD_MEMBER_DOWN, Kind.ETCD_QUORUM_LOST),
    marks=(*ON_LAB_HOSTS, pytest.mark.alone, pytest.mark.timeout(1800)),
)
def in_an_external_etcd(console, fixture):
    api = console.api
    with yard_of(console, fixture) as yard:
        plane, (first, second, third, spare) = yard.host(), (yard.host(kubernetes=None) for _ in range(4))
        plane.load_control_plane_images()
        api.add("clusters", name="prod")
        params = LAB_SETTINGS | {"layout": "external", "etcd_nodes": [first.name]}
        api.run("create-cluster", plane.name, cluster="prod", params=params)

        def add_members():
            form = console.page.url
            for host in (second, third):
                console.page.goto(form)
                console.run({"Node": host.name})

        def health():
            api.run("etcd-health", cluster="prod")
            return {one["node"]: one["healthy"] for one in api.get("clusters/prod/")["etcd_members"]}

        console.clear(Kind.ETCD_NOT_REDUNDANT, "Add a member", add_members)
        assert_voters(first, second, third)

        # Two members that only the control plane cannot reach are unknown, and no reason for a restore.
        for host in (second, third):
            host.sh(f"iptables -A INPUT -s {plane.address} -p tcp --dport 2379 -j REJECT")
        assert health() == {first.name: True, second.name: None, third.name: None}
        assert "1 of 3 voting members healthy, 2 unknown" in console.text(Kind.ETCD_UNKNOWN)
        assert console.text(Kind.ETCD_QUORUM_LOST) == console.text(Kind.ETCD_MEMBER_DOWN) == ""
        for host in (second, third):
            host.sh("iptables -F INPUT")

        # A frozen member's port is open, and the leader still counts the member as connected.
        third.sh("pkill -STOP -x etcd")
        wait_until(lambda: health()[third.name] is False, "the leader to miss the member")
        third.power_off()
        assert health() == {first.name: True, second.name: True, third.name: False}
        console.clear(
            Kind.ETCD_MEMBER_DOWN, "Replace the member", lambda: console.run({"Replacement node": spare.name})
        )
        assert_voters(first, second, spare)

        api.run("etcd-snapshot", cluster="prod")
        for host in (second, spare):
            host.sh("systemctl stop etcd-member")
        assert [health()[host.name] for host in (second, spare)] == [False, False]
        console.clear(Kind.ETCD_QUORUM_LOST, "Restore", lambda: console.run({"Confirm": "prod"}))
        assert_voters(first, second, spare)


@clears(
    *(Kind.CA_EXPIRING, Kind.ADMIN_CERTIFICATE_EXPIRING),
    *(Kind.HOST_CERTIFICATE_EXPIRING, Kind.ETCD_CERTIFICATE_EXPIRING, Kind.ETCD_NOT_REDUNDANT),
    marks=(*ON_LAB_HOSTS, pytest.mark.alone, pytest.mark.timeout(1800)),
)
def in_a_stacked_cluster(console, fixture):
    api = console.api
    with yard_of(console, fixture) as yard:
        first, *others = planes = [yard.host() for _ in range(3)]
        for host in planes:
            host.load_control_plane_images()
        api.add("clusters", name="prod")
        api.run("create-cluster", first.name, cluster="prod", params=LAB_SETTINGS)
        assert Schedule.objects.count() == 2
        ca_key, etcd_key = (first.read(f"{aging.PKI}/{name}.key") for name in ("ca", "etcd/ca"))

        Cluster.objects.update(
            ca_certificate=aging.aged(first.read(f"{aging.PKI}/ca.crt"), ca_key, 9).decode()
        )
        console.clear(Kind.CA_EXPIRING, None, lambda: api.run("adopt", first.name))

        aging.age(first, "/etc/kubernetes/admin.conf", ca_key, days=9)
        api.run("adopt", first.name)
        console.clear(Kind.ADMIN_CERTIFICATE_EXPIRING, "Renew", console.run)

        aging.age(first, f"{aging.PKI}/apiserver.crt", ca_key, days=9)
        api.run("check", first.name)
        console.clear(Kind.HOST_CERTIFICATE_EXPIRING, "Renew", console.run)

        aging.age(first, f"{aging.PKI}/etcd/server.crt", etcd_key, days=9)
        api.run("etcd-health", cluster="prod")
        console.clear(Kind.ETCD_CERTIFICATE_EXPIRING, "Renew", console.run)
        assert aging.days_left_in(first, f"{aging.PKI}/etcd/server.crt") > 360

        def join_control_planes():
            form = console.page.url
            for host in others:
                console.page.goto(form)
                console.run({"Nodes": host.name})

        console.clear(Kind.ETCD_NOT_REDUNDANT, "Join a control plane", join_control_planes)
        assert_control_planes(*planes)
        assert_voters(*planes)


@clears(Kind.ETCD_FULL, Kind.ETCD_MIXED, marks=(*ON_LAB_HOSTS, pytest.mark.timeout(1800)))
def in_an_etcd_that_fills_and_then_fails_to_move(console, fixture):
    api = console.api
    with yard_of(console, fixture) as yard:
        plane = yard.host()
        plane.load_control_plane_images()
        api.add("clusters", name="prod")
        api.run(
            "create-cluster",
            plane.name,
            cluster="prod",
            params=LAB_SETTINGS | {"etcd_args": etcd_trouble.SMALL_QUOTA},
        )
        cluster = LabCluster(plane)

        etcd_trouble.fill_with_objects(cluster)
        assert "The cluster's objects fill" in api.run("etcd-defrag", cluster="prod", state="failed")["error"]
        assert "refuses all writes" in console.text(Kind.ETCD_FULL)
        console.clear(Kind.ETCD_FULL, "Defragment", lambda: console.run({"New quota": "128"}))
        cluster.kubectl("create", "configmap", "written")

        plane.write(
            broken := "/etc/systemd/system/etcd-member.service.d/broken.conf", "[Service]\nUser=nobody\n"
        )
        failed = api.run(
            "etcd-migrate", cluster="prod", params={"layout": "colocated", "timeout": 40}, state="failed"
        )
        assert (
            [one["step"].partition(".")[0] for one in failed["problems"]],
            plane.exists("/var/lib/etcd/member"),
        ) == (["switch-member"], True)
        assert_voters(plane)
        assert "is mixed" in api.run("renew-certs", plane.name, state="failed")["error"]
        plane.sh(f"rm {broken}")

        def resume():
            console.page.get_by_role("button", name="Resume").first.click()
            wait_until(lambda: api.get(f"runs/{failed['id']}/")["state"] != "failed", "the resume")
            console.page.goto("about:blank")
            api.finish(failed["id"])

        console.clear(Kind.ETCD_MIXED, "Open the run", resume)
        assert (cluster.get("configmap", "written") is not None, witness.unit(plane, "etcd-member")) == (
            True,
            "enabled active",
        )


@pytest.mark.parametrize(("case", "kinds"), CASES)
def test_following_an_alerts_button_clears_it(case, kinds, visitor, admin, request):
    console = Console(visitor, admin)
    case(console, request.getfixturevalue)
    assert console.cleared == kinds


def test_no_kind_of_alert_is_missing():
    assert {kind for case in CASES for kind in case.values[1]} == set(Kind)
