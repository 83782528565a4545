"""Series of workflows that share their hosts. Each says which workflows it takes from their pages."""

import json

import pytest

from nodes.add_on_presets import OPENYURT_CHARTS
from tests.clusters.plot import LAB_SETTINGS, assert_control_planes, assert_voters, client_urls, etcd_servers
from tests.fleet.files import text
from tests.lab import Cluster, charts, layouts, wait_until
from tests.lab.repository import version_of
from tests.support import aging, witness
from tests.support.witness import boot_id
from tests.support.yard import Yard

JOURNEYS = []
SLOW = (pytest.mark.slow, pytest.mark.timeout(1200))
ALONE = (pytest.mark.slow, pytest.mark.alone, pytest.mark.timeout(3600))
OLD, NEW = "1.32.3", "1.33.4"
# A run that stops then withdraws its one Workflow, and only a new run installs the machine.
NOT_WHILE_INSTALLING = "!create-workflow.applied !rendered.* !agent-started.* !netboot-off.* !install.*"
IN_THE_LAB = {
    "Pod network": LAB_SETTINGS["pod_network"],
    "Cluster config": json.dumps(LAB_SETTINGS["cluster_config"]),
    "Kubelet config": json.dumps(LAB_SETTINGS["kubelet_config"]),
}


def takes(*workflows, marks=()):
    def register(journey):
        JOURNEYS.append(pytest.param(journey, set(workflows), marks=marks, id=journey.__name__))
        return journey

    return register


def page_of(host):
    return f"/nodes/{host.name}/"


def assert_is_back(cluster, host, earlier_boot):
    node = cluster.get("node", host.name)
    assert earlier_boot != boot_id(host) == node["status"]["nodeInfo"]["bootID"]
    assert witness.is_ready(node)
    assert not node["spec"].get("unschedulable")


@takes("probe", "adopt", "check", "etcd-health", "etcd-snapshot", "create-pool", "pools", marks=SLOW)
def a_cluster_that_exists(operator, fixture):
    site, cluster = fixture("site"), fixture("cluster")
    operator.sign_in(site, site.api())
    api, plane, page = operator.api, cluster.control_plane, "/clusters/lab/"
    Yard(api, fixture("lab")).enter(plane)
    api.add("clusters", name="lab", snapshots_kept=2)

    operator.take(page_of(plane), "Probe", fails="readiness.reached")
    assert api.get(f"nodes/{plane.name}/")["host_key"] == plane.host_key

    operator.take(page, "Adopt", {"Nodes": plane.name}, fails="adopt.applied")
    assert api.get("clusters/lab/")["endpoint"] == cluster.endpoint

    operator.take(page, "Check", fails="compare.reached")
    assert api.get(f"nodes/{plane.name}/")["ready"] is True

    before = api.get("clusters/lab/")["etcd"]["health_at"]
    operator.take(page, "Check health", fails="etcd-health.reached")
    found = api.get("clusters/lab/")
    assert found["etcd"]["health_at"] > before
    assert [(one["client_urls"], one["healthy"]) for one in found["etcd_members"]] == [
        (client_urls(plane), True)
    ]

    earlier = api.run("etcd-snapshot", cluster="lab")["id"]
    try:
        operator.take(page, "Create a pool", {"Name": "offered"}, fails="node-pool.applied")
        assert cluster.get("nodepool", "offered")["spec"]["type"] == "Edge"
        operator.take(page, "Take a snapshot", fails="snapshot.applied")
    finally:
        cluster.kubectl("delete", "nodepool", "offered", "--ignore-not-found")
    oldest, *_, newest = sorted(api.get("snapshots/")["results"], key=lambda one: one["created_at"])
    assert oldest["run"] == earlier  # the plan did not name it, so the resume's second snapshot left it
    site.command("open-snapshot", newest["name"], opened := fixture("tmp_path") / "opened")
    assert b"/nodepools/offered" in (opened / "snapshot.db").read_bytes()

    assert "offered" in [pool["name"] for pool in api.get("clusters/lab/")["pools"]]
    operator.take(page, "Refresh pools", fails="pools.reached")
    assert {pool["name"] for pool in api.get("clusters/lab/")["pools"]} == {
        pool["metadata"]["name"] for pool in cluster.get("nodepools")["items"]
    }


@takes(
    "join", "configure", "apply", "convert", "repair", "accept-drift", "reboot", "revert", "reset", marks=SLOW
)
def a_workers_life(operator, fixture):
    site, cluster = fixture("site"), fixture("cluster")
    operator.sign_in(site, site.api())
    api = operator.api
    with Yard(api, fixture("lab")) as yard:
        yard.adopt(cluster)
        host, tokens = yard.host(), witness.tokens(cluster)
        page = page_of(host)

        operator.take(page, "Join", {"Labels": "rack=a1"}, fails="kernel.applied kubeadm-join.applied")
        witness.assert_plain_node(cluster, host)
        assert (witness.labels(cluster, host)["rack"], witness.tokens(cluster)) == ("a1", tokens)

        typed = {"Labels": "disk=ssd", "Kubelet args": "max-pods=50"}
        operator.take(
            page, "Configure", typed, fails="apply-kubelet-settings.applied labels-and-taints.needed"
        )
        assert witness.labels(cluster, host)["disk"] == "ssd"
        assert "--max-pods=50" in host.sh("pgrep -ax kubelet")

        file = text(nodes=[{"name": host.name, "labels": {"rack": "a1"}}]).encode()
        operator.take(
            "/nodes/", "Apply a file", {"File": file}, fails="write-inventory.applied configure-1.needed"
        )
        assert "disk" not in witness.labels(cluster, host)

        pod = witness.start_pod(cluster, host, "tenant")
        operator.take(page, "Convert", fails="hub-binary.applied redirect-kubelet.applied")
        witness.assert_openyurt_node(cluster, host)

        host.sh("systemctl disable --quiet containerd")
        cluster.kubectl("label", "node", host.name, "rack-")
        api.run("check", host.name)
        operator.take(page, "Repair", fails="*.needed")
        assert witness.unit(host, "containerd") == "enabled active"
        assert witness.labels(cluster, host)["rack"] == "a1"

        cluster.kubectl("label", "node", host.name, "rack=b2", "--overwrite")
        api.run("check", host.name)
        operator.take(page, "Accept as desired", fails="accept.needed")
        api.run("repair", host.name)
        assert witness.labels(cluster, host)["rack"] == "b2"

        before = boot_id(host)
        operator.take(page, "Reboot", fails="reboot.needed reboot.applied")
        assert_is_back(cluster, host, before)

        operator.take(page, "Revert", fails="unredirect-kubelet.applied")
        witness.assert_plain_node(cluster, host)

        operator.take(page, "Reset", fails="drain.needed kubeadm-reset.applied")
        witness.assert_has_left(cluster, host)
        assert cluster.get("pod", pod) is None


@takes("run-script", "cordon", "drain", "uncordon", "patch", "rotate-ssh-key", "replace", marks=SLOW)
def the_weekly_chores(operator, fixture):
    site, cluster, repository = fixture("site"), fixture("cluster"), fixture("repository")
    operator.sign_in(site, site.api())
    api, lab = operator.api, fixture("lab")
    with Yard(api, lab) as yard:
        yard.adopt(cluster)
        api.add("credentials", name="workers", username=lab.username, private_key=lab.private_key)
        host, spare = (yard.host({"credential": "workers"}) for _ in range(2))
        api.run("join", host.name, cluster="lab", params={"labels": {"rack": "a1"}, "verify": False})
        page = page_of(host)

        api.add("scripts", name="agent", cluster="lab", text="echo once >>/etc/agent", selector="rack=a1")
        operator.take("/scripts/agent/", "Run the script", fails="*.needed *.applied")
        assert host.read("/etc/agent") == b"once\n"

        operator.take(page, "Cordon", {"Reason": "A loud fan"}, fails="cordon.applied")
        pod = witness.start_pod(cluster, host, "tenant")
        operator.take(page, "Drain", {"Force": True}, fails="drain.needed")
        operator.tab.go(page)
        assert ("A loud fan" in operator.tab.page.text, cluster.get("pod", pod)) == (True, None)
        operator.take(page, "Uncordon", fails="uncordon.applied")

        repository.install_on(host, "lab-tool")
        repository.publish("lab-tool", "2")
        operator.take(page, "Patch", fails="cordon.applied update-packages.applied")
        assert (version_of(host, "lab-tool"), witness.is_cordoned(cluster, host)) == ("2", False)

        points = "authorize-key.applied switch-key.applied remove-old-key.applied"
        operator.take("/credentials/workers/", "Rotate the key", fails=points)
        assert (
            spare.read("/home/ops/.ssh/authorized_keys").decode().split()[:2]
            == api.get("credentials/workers/")["public_key"].split()
        )

        host.power_off()
        points = "free-pods.applied record.applied take-identity.applied kubeadm-join.needed"
        operator.take(page, "Replace", {"Spare": spare.name, "Confirm": host.name}, fails=points)
        assert cluster.get("node", host.name)["status"]["nodeInfo"]["bootID"] == boot_id(spare)


@takes("provision", "power", "deprovision", "inspect", "wipe", marks=SLOW)
def a_machines_life(operator, fixture):
    rack, cluster = fixture("rack"), fixture("cluster")
    operator.sign_in(rack.site, rack.api)
    machine = rack.machine()
    rack.sync()
    page = f"/hardware/{machine.name}/"

    operator.take(
        page, "Provision", fails=f"create-workflow.needed kubeadm-join.needed {NOT_WHILE_INSTALLING}"
    )
    assert machine.events.count("erase /dev/nvme0n1") == 1
    witness.assert_plain_node(cluster, machine.host)
    rack.stack.assert_is_disarmed(machine.name)

    machine.events.clear()
    before = boot_id(machine.host)
    operator.take(page, "Power", {"Action": "cycle", "Confirm": machine.name}, fails="power-cycle.applied")
    machine.host.wait_for_ssh()
    assert (machine.events, boot_id(machine.host) != before) == (["cycle"], True)

    # Nothing but the database can fail between the node's deletion and the end of that step.
    operator.take(page, "Deprovision", fails="kubeadm-reset.applied power-off.needed !forget-node.applied")
    assert cluster.get("node", machine.name) is None
    assert (machine.state, rack.stack.owner(machine.name)) == ("off", None)
    rack.stack.assert_is_disarmed(machine.name)

    points = f"create-workflow.needed power-off.needed {NOT_WHILE_INSTALLING} !actions.needed"
    machine.memory_gb = 128
    operator.take(page, "Inspect", fails=points)
    assert rack.api.get(f"hardware/{machine.name}/")["facts"]["memory"] == 128 * 2**30

    operator.take(page, "Wipe", {"Mode": "full"}, fails=points)
    assert [one for one in machine.events if "wipe" in one] == [
        "wipe /dev/nvme0n1 full",
        "wipe /dev/sda full",
    ]
    assert (machine.state, rack.stack.owner(machine.name)) == ("off", None)
    rack.stack.assert_is_disarmed(machine.name)


@takes(
    *("create-cluster", "etcd-add", "etcd-replace", "etcd-remove", "etcd-restore"),
    *("renew-certs", "upgrade"),
    marks=ALONE,
)
def a_new_cluster_with_external_etcd(operator, fixture):
    plot, page = fixture("plot"), "/clusters/prod/"
    operator.sign_in(plot.site, plot.api)
    (plane,), (first, second, third) = plot.hosts(1, images=False, kubernetes=OLD), plot.etcd_hosts(3)
    for version in (OLD, NEW):
        plane.load_control_plane_images(version)
    cluster = Cluster(plane)
    plot.api.change("clusters", "prod", snapshots_kept=2)  # so that the plans name snapshots to delete

    def assert_etcd_is(*hosts):
        assert_voters(*hosts)
        assert etcd_servers(plane) == client_urls(*hosts)

    typed = {
        "Control-plane nodes": plane.name,
        "Layout": "external",
        "etcd nodes": first.name,
        "Version": OLD,
    }
    operator.take(
        page,
        "Create the cluster",
        typed | IN_THE_LAB,
        fails="record.applied etcd-service.applied kubeadm-init.applied adopt.applied",
    )
    assert_control_planes(plane)
    assert_etcd_is(first)

    operator.take(page, "Add a member", {"Node": second.name}, fails="add-learner.needed promote.needed")
    assert_etcd_is(first, second)

    points = "etcd-certificates.applied remove-member.applied"
    operator.take(page_of(first), f"Replace {first.name}", {"Replacement node": third.name}, fails=points)
    assert_etcd_is(second, third)
    assert not first.exists("/var/lib/etcd-member")

    operator.take(page, f"Remove {second.name}", fails="api-server-endpoints.applied remove-member.applied")
    assert_etcd_is(third)
    assert not second.exists("/var/lib/etcd-member")

    cluster.kubectl("create", "configmap", "earlier")
    snapshot = plot.snapshot()
    cluster.kubectl("create", "configmap", "later")
    operator.take(page, f"Restore {snapshot}", {"Confirm": "prod"}, fails="unpack.applied swap-data.applied")
    assert (bool(cluster.get("configmap", "earlier")), cluster.get("configmap", "later")) == (True, None)

    aging.age(plane, f"{aging.PKI}/apiserver.crt", plane.read(f"{aging.PKI}/ca.key"), days=9)
    operator.take(page, "Renew", fails="renew-etcd-certificates.applied kubeadm-renew.applied")
    assert aging.days_left_in(plane, f"{aging.PKI}/apiserver.crt") > 360
    assert aging.days_left_at(plane, 6443) > 360

    typed = {"Version": NEW, "Ignore preflight errors": "CoreDNSUnsupportedPlugins\nCoreDNSMigration"}
    operator.take(page, "Upgrade", typed, fails="snapshot-before-upgrade.applied kubeadm-upgrade.applied")
    node = cluster.get("node", plane.name)
    assert f'"gitVersion": "v{NEW}"' in cluster.kubectl("get", "--raw=/version")
    assert (node["status"]["nodeInfo"]["kubeletVersion"], node["spec"].get("unschedulable")) == (
        f"v{NEW}",
        None,
    )


@takes(
    "etcd-defrag", "etcd-migrate", "recover", "reconnect", marks=(pytest.mark.slow, pytest.mark.timeout(2400))
)
def the_worst_days_of_etcd(operator, fixture):
    plot, page = fixture("plot"), "/clusters/prod/"
    operator.sign_in(plot.site, plot.api)
    old, new, worker = plot.hosts(3)
    plot.create([old], verify=False)
    plot.run("join", worker, verify=False)

    operator.take(
        page, "Defragment", {"Least space to free": "0"}, fails="compact.applied defragment.applied"
    )
    operator.take(
        page,
        "Change the layout",
        {"Layout": "colocated"},
        fails="api-server-etcd.applied switch-member.applied",
    )
    assert (witness.unit(old, "etcd-member"), old.exists("/var/lib/etcd/member")) == ("enabled active", False)

    operator.take(page, "Change the layout", {"Layout": "stacked"}, fails="standby-manifest.applied")
    assert (old.exists("/var/lib/etcd-member"), old.exists("/var/lib/etcd/member")) == (False, True)

    snapshot = plot.snapshot()
    old.power_off()
    worker.power_off()
    typed = {"New control-plane nodes": new.name, "Confirm": "prod"}
    points = (
        "forget-control-plane.applied load-snapshot.applied delete-old-nodes.needed reconnect-workers.applied"
    )
    operator.take(page, f"Recover {snapshot}", typed, fails=points)
    assert_control_planes(new)
    assert_voters(new)

    batch = plot.api.get("runs/?workflow=reconnect")["results"][0]["id"]
    plot.api.finish(plot.api.steer(batch, "cancel"), "cancelled")
    worker.power_on()
    wait_until(lambda: not plot.api.get(f"nodes/{worker.name}/")["ready"], "the worker to be missed")
    operator.take(page_of(worker), "Reconnect", fails="move-endpoint.applied")
    witness.start_pod(Cluster(new), worker, "later")


@takes("take-over", "add-ons", "upgrade-openyurt", marks=SLOW)
def from_kubespray_to_openyurt(operator, fixture):
    plot, mirror, page = fixture("plot"), fixture("mirror"), "/clusters/prod/"
    operator.sign_in(plot.site, plot.api)
    mirror.add_helm()
    mirror.add_charts(OPENYURT_CHARTS, *charts.openyurt_stand_ins("1.7.0"))
    mirror.add_yurthub("v1.7.1")
    cluster = layouts.kubespray_like(plot.lab)
    plot.adopt(cluster.control_plane)
    plot.api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})

    points = "kubeadm-files.applied etcd-settings.applied switch-member.applied edit-kubeadm-config.applied"
    operator.take(page, "Take over", fails=points)
    assert witness.unit(cluster.control_plane, "etcd-member") == "enabled active"
    assert "--config=/var/lib/kubelet/config.yaml" in witness.kubelet_arguments(cluster.worker)

    operator.take(page, "Install OpenYurt", fails="crds-yurt-manager.applied release-yurthub.applied")
    plot.run("convert", cluster.worker, verify=False)
    points = "release-yurt-manager.applied hub-binary.needed"
    operator.take(page, "Upgrade OpenYurt", {"Version": "v1.7.1"}, fails=points)
    assert "v1.7.1" in cluster.worker.sh("yurthub --version")
    witness.assert_openyurt_node(cluster, cluster.worker)
