"""What is refused at once, when a run on a whole cluster is asked for."""

import pytest

from nodes.models import Cluster, EtcdCluster, Node
from provisioning.engine.models import Run
from provisioning.snapshots.models import Snapshot

VIP = {"virtual_ip": "192.0.2.1"}


def refusal(api, workflow, *nodes, status=400, **request):
    answer = api.expect(status, "POST", "runs/", {"workflow": workflow, "nodes": list(nodes)} | request)
    assert api.get("runs/")["results"] == []
    return answer["field"], f"{answer['detail']} {answer['remedy']}"


@pytest.fixture
def east(fleet):
    """a and b are control planes with a member each."""
    cluster = Cluster.objects.get()
    EtcdCluster.objects.create(cluster=cluster, layout="colocated")
    Node.objects.exclude(name="c").update(cluster=cluster, role="control-plane", state="plain", ready=True)
    for node in cluster.nodes.all():
        cluster.etcd_members.create(
            member_id=f"{node}1", name=f"m-{node}", node=node, peer_urls=["https://h:1"]
        )
    Snapshot.objects.create(name="s", cluster=cluster, revision=1, size=1, etcd_version="v3.5.16")
    return fleet


@pytest.mark.parametrize(
    ("params", "field"),
    [
        ({}, "virtual_ip"),
        (VIP | {"endpoint": "lb"}, "endpoint"),
        ({"endpoint": "lb:port"}, "endpoint"),
        ({"endpoint": "lb; reboot"}, "endpoint"),
        ({"virtual_ip": "192.0.2.1 }\nnotify x"}, "virtual_ip"),
        (VIP | {"layout": "external"}, "etcd_nodes"),
        (VIP | {"etcd_nodes": ["c"]}, "etcd_nodes"),
        (VIP | {"layout": "external", "etcd_nodes": ["nobody"]}, "etcd_nodes"),
        (VIP | {"etcd_virtual_ip": "192.0.2.2"}, "etcd_virtual_ip"),
        (VIP | {"layout": "colocated", "etcd_virtual_ip": "192.0.2.1"}, "etcd_virtual_ip"),
        (VIP | {"pod_range": "10.99.0.0/16"}, "service_range"),
        (VIP | {"pod_range": "10.244.0.1/16"}, "pod_range"),
        (VIP | {"pod_network": "manifests"}, "manifests"),
        (VIP | {"pod_network": "manifests", "manifests": "kind: Secret"}, "manifests"),
        (VIP | {"cluster_config": {"etcd": {}}}, "cluster_config"),
        (VIP | {"cluster_config": {"apiServer": {"extraArgs": ["v=2"]}}}, "cluster_config"),
        (VIP | {"etcd_args": {"data-dir": "/var/lib/etcd"}}, "etcd_args"),
        (VIP | {"etcd_args": {"a": "b\nETCD_C=d"}}, "etcd_args"),
        (VIP | {"version": "1.36.0", "etcd_version": "v3.5.16"}, "etcd_version"),
        (VIP | {"etcd_args": {"force-new-cluster": "true"}}, "etcd_args"),
        (VIP | {"version": "v1.20.0"}, "version"),
    ],
)
def test_a_cluster_that_cannot_be_made(fleet, params, field):
    fleet.add("clusters", name="new")
    assert refusal(fleet, "create-cluster", "a", "b", cluster="new", params=params)[0] == f"params.{field}"


def test_creation_is_one_run_that_locks_all_of_its_hosts(fleet):
    fleet.add("clusters", name="new")
    params = {"layout": "external", "etcd_nodes": ["c"], "endpoint": "2001:db8::1"}
    assert (
        refusal(fleet, "create-cluster", "a", cluster="new", params=params, parallelism=2)[0] == "parallelism"
    )
    run = fleet.get(f"runs/{fleet.start('create-cluster', 'a', 'b', cluster='new', params=params)}/")
    assert (run["children"], run["node"], run["params"]["endpoint"]) == ([], None, "[2001:db8::1]:6443")
    for name in "abc":
        assert fleet.expect(409, "POST", "runs/", {"workflow": "probe", "nodes": [name]})["run"] == run["id"]


def test_a_cluster_is_not_made_twice_or_from_anothers_nodes(east):
    assert "already exists" in refusal(east, "create-cluster", "c", cluster="east", params=VIP, status=409)[1]
    east.add("clusters", name="new")
    params = {"layout": "external", "etcd_nodes": ["a"]}
    assert (
        "already belongs to the cluster east"
        in refusal(east, "create-cluster", "c", cluster="new", params=params)[1]
    )


def test_on_a_stacked_cluster_add_and_remove_point_to_join_and_reset(east):
    EtcdCluster.objects.update(layout="stacked")
    assert "`join`" in refusal(east, "etcd-add", "c", cluster="east")[1]
    assert "`reset`" in refusal(east, "etcd-remove", "a")[1]
    gone = {"member": "a", "host_gone": True}
    assert refusal(east, "etcd-replace", "c", cluster="east", params=gone)[0] == "params.confirm"


@pytest.mark.parametrize(
    ("workflow", "nodes", "params", "field"),
    [
        ("etcd-add", "bc", {}, "nodes"),
        ("etcd-remove", "", {}, "params.member"),
        ("etcd-remove", "", {"member": "nobody"}, "params.member"),
        ("etcd-remove", "a", {"member": "m-b"}, "params.member"),
        ("etcd-remove", "a", {"force": True}, "params.force"),
        ("etcd-replace", "b", {"member": "a1"}, "nodes"),
        ("etcd-restore", "", {"snapshot": "s", "confirm": "yes"}, "params.confirm"),
        ("etcd-restore", "", {"snapshot": "t", "confirm": "east"}, "params.snapshot"),
        ("etcd-restore", "", {"snapshot": "s", "confirm": "east", "without": ["a", "m-b"]}, "params.without"),
        ("etcd-restore", "", {"snapshot": "s", "confirm": "east", "without": ["c"]}, "params.without"),
        ("reset", "a", {}, "nodes"),
        ("join", "c", {"role": "control-plane", "mode": "edge"}, "params.mode"),
    ],
)
def test_a_change_that_makes_no_sense(east, workflow, nodes, params, field):
    assert refusal(east, workflow, *nodes, cluster="east", params=params)[0] == field


def test_a_snapshot_needs_only_its_cluster_and_holds_no_node(east):
    assert refusal(east, "etcd-snapshot")[0] == "cluster"
    assert east.get(f"runs/{east.start('etcd-snapshot', 'a')}/")["cluster"] == "east"
    east.start("probe", "a")


RECOVERY = {"snapshot": "s", "confirm": "east"}


@pytest.mark.parametrize(
    ("params", "field"),
    [
        ({"confirm": "west"}, "confirm"),
        ({"snapshot": "other"}, "snapshot"),
        ({"layout": "external"}, "etcd_nodes"),
        ({"layout": "stacked", "etcd_nodes": ["b"]}, "etcd_nodes"),
        (VIP | {"endpoint": "lb"}, "endpoint"),
    ],
)
def test_a_recovery_that_cannot_work_is_refused(east, params, field):
    assert refusal(east, "recover", "c", cluster="east", params=RECOVERY | params)[0] == f"params.{field}"


def test_a_recovery_keeps_the_layout_and_does_not_forget_a_host_that_it_reuses(east):
    scope = Run.objects.get(pk=east.start("recover", "b", "c", cluster="east", params=RECOVERY)).scope
    assert (scope["layout"], [one["name"] for one in scope["old_hosts"]]) == ("colocated", ["a"])


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"layout": "external"}, "needs dedicated etcd hosts"),
        ({"layout": "stacked", "etcd_nodes": ["c"]}, "needs dedicated etcd hosts"),
        ({"layout": "external", "etcd_nodes": ["a"]}, "a is a Kubernetes node"),
        ({"layout": "stacked"}, "Another installer manages"),
    ],
)
def test_a_migration_that_cannot_work_is_refused(east, params, said):
    Cluster.objects.get().etcd_members.update(setup={"unit": "etcd.service", "data_dir": "/data"})
    assert said in refusal(east, "etcd-migrate", cluster="east", params=params)[1]
