"""The guides on lab hosts. The hosts and the API server show whether each guide did what it says."""

import base64
import json
import shlex

import pytest

from nodes.add_on_presets import OPENYURT_CHARTS
from tests.add_ons import shop
from tests.clusters import etcd_trouble, test_recovery
from tests.clusters.plot import LAB_SETTINGS, assert_control_planes, assert_voters, holder
from tests.docs.reader import follows, names
from tests.hardware import disk_images
from tests.hardware.stack import Stack
from tests.hardware.stand_in import StandIn
from tests.hardware.stand_in_machine import Machine
from tests.lab import Cluster, Mirror, charts, layouts, network, wait_until
from tests.lab.repository import Repository, version_of
from tests.lab.system import run
from tests.support import witness
from tests.support.installation import CHECKOUT
from tests.support.witness import boot_id
from tests.support.yard import Yard

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

OLD, NEW = "1.32.3", "1.33.4"
CHECK = "Check the result"
NO_CLOUD = "/var/lib/cloud/seed/nocloud"
SERVED_SERIAL = "openssl s_client -connect 127.0.0.1:6443 2>/dev/null | openssl x509 -noout -serial"


def adopt(reader, cluster):
    admin = cluster.control_plane.read("/etc/kubernetes/admin.conf").decode()
    reader.use_kubeconfig(admin.replace("127.0.0.1:6443", cluster.endpoint))  # Kubespray's has loopback
    reader.follow("adopt", names(cp1=cluster.control_plane))


def with_lab_options(*options):
    """Add options that only the lab needs to the guide's command, after its version."""
    return {"--version v1.33.4": shlex.join(["--version", f"v{NEW}", *options])}


def taints(cluster, host):
    return [taint["key"] for taint in cluster.get("node", host.name)["spec"].get("taints", [])]


@pytest.fixture
def boot(reader, lab, cluster):
    """Adopt the shared cluster by its guide. Gives a function that boots a host for this test."""
    with Yard(reader.api, lab) as yard:
        yard.cluster = cluster  # so that the Nodes of this test's hosts are deleted afterwards
        adopt(reader, cluster)
        yield yard.boot


@follows("fleet-in-git")
def test_the_fleet_in_git(reader, boot, cluster):
    first, second = boot(), boot()
    reader.values |= names(worker1=first, worker2=second)
    reader.follow("add-workers")
    reader.follow("fleet-in-git")
    assert {witness.labels(cluster, host)["rack"] for host in (first, second)} == {"d4"}


@follows("add-workers", "labels-and-taints", "drift", "edge-site", "remove-worker", "replace-worker")
def test_the_life_of_workers(reader, boot, cluster, request):
    api, first, second = reader.api, boot(), boot()
    reader.values |= names(worker1=first, worker2=second)

    reader.follow("add-workers")
    for host in (first, second):
        witness.assert_plain_node(cluster, host)
        assert witness.labels(cluster, host)["rack"] == "a1"

    with reader.open("labels-and-taints") as guide:
        guide.run(until="Remove a label or a taint")
        assert witness.labels(cluster, first).items() >= {"rack": "b2", "disk": "ssd"}.items()
        assert "dedicated" in taints(cluster, first)
        guide.run()
    assert "disk" not in witness.labels(cluster, first)
    assert "dedicated" not in taints(cluster, first)

    first.sh("systemctl disable --quiet containerd")
    cluster.kubectl("label", "node", second.name, "rack=c3", "--overwrite")
    with reader.open("drift") as guide:
        guide.run(until="2. Repair a node")
        found = {(one["node"], one["aspect"]) for one in api.get("drift/")["results"]}
        assert {one for one in found if one[0] in (first.name, second.name)} == {
            (first.name, "units"),
            (second.name, "labels"),
        }
        guide.run()
    assert witness.unit(first, "containerd") == "enabled active"
    assert (
        witness.labels(cluster, second)["rack"] == api.get(f"nodes/{second.name}/")["labels"]["rack"] == "c3"
    )
    assert not {one["node"] for one in api.get("drift/")["results"]} & {first.name, second.name}

    api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})  # the lab's kernel has none
    request.addfinalizer(lambda: cluster.kubectl("delete", "nodepool", "shop1", "--ignore-not-found"))
    with reader.open("edge-site") as guide:
        guide.run(until="Revert to plain nodes")
        for host in (first, second):
            witness.assert_openyurt_node(cluster, host, pool="shop1")
        guide.run()
    for host in (first, second):
        witness.assert_plain_node(cluster, host)

    reader.follow("remove-worker")
    witness.assert_has_left(cluster, second)
    api.expect(404, "GET", f"nodes/{second.name}/")

    # The host that was just removed serves as the replacement, which saves booting another.
    first.power_off()
    reader.follow("replace-worker", names(worker3=second))
    node = cluster.get("node", first.name)
    assert (witness.is_ready(node), node["status"]["nodeInfo"]["bootID"]) == (True, boot_id(second))
    api.expect(404, "GET", f"nodes/{first.name}/")


@follows("scripts", "drain", "patch", "rotate-ssh-key")
def test_the_weekly_chores(reader, boot, cluster, tmp_path, request):
    first, second = hosts = boot(), boot()
    reader.values |= names(worker1=first, worker2=second)
    reader.follow("add-workers")

    reader.follow("scripts")
    assert {host.read("/etc/agent.token") for host in hosts} == {b"an example token\n"}

    with reader.open("drain") as guide:
        guide.run(until="2. Put the node back")
        assert witness.is_cordoned(cluster, first)
        guide.run()
    assert not witness.is_cordoned(cluster, first)

    with Repository(tmp_path / "repository") as repository:
        for host in hosts:
            repository.install_on(host, "lab-tool")
        repository.publish("lab-tool", "2")
        reader.follow("patch")
    assert [version_of(host, "lab-tool") for host in hosts] == ["2", "2"]

    old = cluster.control_plane.read(keys := "/home/ops/.ssh/authorized_keys")
    request.addfinalizer(lambda: cluster.control_plane.sh(f"cat >{keys}", input=old))
    reader.follow("rotate-ssh-key")
    new = reader.api.get("credentials/ops/")["public_key"]
    assert {host.read(keys).decode() for host in (*hosts, cluster.control_plane)} == {f"{new} nodeyard-ops\n"}


@follows("cloud-init")
def test_a_machine_joins_from_cloud_init(reader, boot, cluster, lab):
    host, network = boot(), lab.gateway.rpartition(".")[0] + ".0/24"
    with reader.open("cloud-init", names(worker1=host) | {"192.0.2.0/24": network}) as guide:
        guide.run(until=CHECK)
        host.write(f"{NO_CLOUD}/user-data", (reader.shell.folder / "user-data").read_text())
        host.write(f"{NO_CLOUD}/meta-data", "instance-id: one\n")
        host.write("/etc/cloud/cloud.cfg.d/99-seed.cfg", "datasource_list: [NoCloud]\n")
        host.sh("cloud-init init; systemctl restart ssh; cloud-init modules --mode final || true")
        (delivery,) = reader.api.get("deliveries/")["results"]
        assert (delivery["verdict"], delivery["subject"]) == ("accepted", host.name), delivery
        guide.values["RUN_ID"] = str(delivery["run"])
        guide.run()
    witness.assert_plain_node(cluster, host)


@follows("tinkerbell")
def test_a_machine_is_installed_and_released(reader, boot, cluster, lab, tmp_path):
    host, stack, folder = boot(), Stack(cluster, tmp_path), reader.shell.folder
    host.power_off()
    (folder / "deploy").symlink_to(CHECKOUT / "deploy")
    (folder / "bmc-password").write_text("calvin\n")
    (tmp_path / "stock.raw").write_bytes(disk_images.image())
    run(
        "qemu-img", "convert", "-O", "qcow2", tmp_path / "stock.raw", folder / "debian-13-generic-amd64.qcow2"
    )
    with StandIn(stack, lab.gateway) as tinkerbell, Mirror() as web:
        machine = Machine(host.name, host.mac, host)
        values = {
            "NAMESPACE=tinkerbell": f"NAMESPACE={stack.namespace}",
            "http://192.0.2.2:7173": web.url,
            "http://192.0.2.2:7080": tinkerbell.metadata_url,
            "discovery-3c-ec-ef-4c-4f-54": tinkerbell.discover(machine),
            "machine1": host.name,
            "192.0.2.7": host.address,
            "192.0.2.1": network.NO_ROUTER,
            "192.0.2.107": "127.0.0.1",
        }
        with reader.open("tinkerbell", values) as guide:
            guide.run(until="4. Discover and accept the machine")
            web.add("debian-13.raw.zst", (folder / "debian-13.raw.zst").read_bytes())
            wait_until(lambda: reader.api.get("hardware/")["results"], "the stack's hardware to be listed")
            assert "and matches its checksum" in guide.run(until="Release the machine")
            assert machine.events.count("erase /dev/nvme0n1") == 1
            witness.assert_plain_node(cluster, host)
            guide.run()
        assert cluster.get("node", host.name) is None
        assert machine.events[-3:] == ["wipe /dev/nvme0n1 quick", "wipe /dev/sda quick", "off"]
        assert stack.owner(values["discovery-3c-ec-ef-4c-4f-54"]) is None


@pytest.mark.alone
@follows("adopt", "upgrade", "certificates-and-reboots", "etcd-backup")
def test_the_maintenance_of_an_existing_cluster(reader, own_lab):
    api, (plane, worker) = reader.api, own_lab.hosts(2, kubernetes=OLD)
    cluster = Cluster.create(plane, OLD)
    cluster.join_by_hand(worker)
    plane.load_control_plane_images(NEW)
    reader.values |= names(worker1=worker)

    adopt(reader, cluster)
    found = api.get("nodes/?cluster__name=prod")["results"]
    assert {node["name"]: (node["role"], node["ready"]) for node in found} == {
        plane.name: ("control-plane", True),
        worker.name: ("worker", True),
    }

    without_coredns = ("CoreDNSUnsupportedPlugins", "CoreDNSMigration")
    reader.follow(
        "upgrade", with_lab_options(*(f"--ignore-preflight-errors={one}" for one in without_coredns))
    )
    assert f'"gitVersion": "v{NEW}"' in cluster.kubectl("get", "--raw=/version")
    for node in cluster.get("nodes")["items"]:
        assert node["status"]["nodeInfo"]["kubeletVersion"] == f"v{NEW}"
        assert not node["spec"].get("unschedulable")

    serial, earlier_boot = plane.sh(SERVED_SERIAL), boot_id(worker)
    reader.follow("certificates-and-reboots")
    assert plane.sh(SERVED_SERIAL) != serial
    assert earlier_boot != boot_id(worker) == cluster.get("node", worker.name)["status"]["nodeInfo"]["bootID"]

    cluster.kubectl("create", "configmap", "earlier")
    with reader.open("etcd-backup") as guide:
        guide.run(until="Restore a snapshot")
        guide.values["SNAPSHOT_NAME"] = api.get("snapshots/")["results"][0]["name"]
        cluster.kubectl("delete", "configmap", "earlier")
        cluster.kubectl("create", "configmap", "later")
        guide.run()
    assert cluster.get("configmap", "earlier")
    assert cluster.get("configmap", "later") is None


@pytest.mark.alone
@follows("create-cluster", "replace-control-plane")
def test_a_new_cluster_loses_a_control_plane_node(reader, own_lab):
    first, second, dead, spare = hosts = own_lab.hosts(4)
    for host in hosts:
        host.load_control_plane_images()
    virtual_ip = own_lab.spare_address()
    reader.values |= names(cp1=first, cp2=second, cp3=dead, cp4=spare) | {"192.0.2.100": virtual_ip}
    options = [
        f"--{name.replace('_', '-')}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in LAB_SETTINGS.items()
    ]

    reader.follow("create-cluster", with_lab_options(*options))
    assert_control_planes(first, second, dead)
    assert_voters(first, second, dead)

    reader.use_kubeconfig((reader.shell.folder / "prod.kubeconfig").read_text())
    dead.power_off()
    holder([first, second], virtual_ip)
    reader.follow("replace-control-plane")
    assert_control_planes(first, second, spare)
    assert_voters(first, second, spare)


@pytest.mark.alone
@follows("etcd-full", "etcd-layout", "recover")
def test_the_worst_days_of_a_cluster_with_one_control_plane(reader, own_lab):
    api, (old, new, plain, edge) = reader.api, own_lab.hosts(4)
    for host in (old, new):
        host.load_control_plane_images()
    for host in (old, plain, edge):
        api.add("nodes", name=host.name, address=host.address, credential="ops")
    api.add("clusters", name="prod")
    small = {"etcd_args": etcd_trouble.SMALL_QUOTA}
    api.run("create-cluster", old.name, cluster="prod", params=LAB_SETTINGS | small)
    reader.use_kubeconfig(old.read("/etc/kubernetes/admin.conf").decode())
    cluster = Cluster(old)

    etcd_trouble.fill_with_history(cluster)
    with reader.open("etcd-full") as guide:
        assert "NOSPACE" in guide.run(until="2. Free the space")
        guide.run(until="3. Raise the quota, if objects fill it")
        assert etcd_trouble.status(old)["dbSize"] < 8 << 20
        cluster.kubectl("delete", "configmap", "big")
        guide.run()
    assert etcd_trouble.quota(old) == 4096 << 20

    stores = own_lab.hosts(3, kubernetes=None)
    with reader.open("etcd-layout", names(etcd1=stores[0], etcd2=stores[1], etcd3=stores[2])) as guide:
        guide.run(until="Move back")
        assert_voters(*stores)
        guide.run()
    assert_voters(old)
    for host in stores:
        host.remove()

    pods = test_recovery.with_workloads(api, cluster, plain, edge)
    api.run("etcd-snapshot", cluster="prod")
    snapshot = api.get("snapshots/")["results"][0]
    assert snapshot["object_count"] > 100
    old.power_off()
    reader.follow("recover", names(cp4=new) | {"SNAPSHOT_NAME": snapshot["name"]})

    test_recovery.assert_is_back([new], plain, edge, pods)
    cluster = Cluster(new)
    assert (cluster.get("node", old.name), etcd_trouble.quota(new)) == (None, 4096 << 20)
    assert (
        new.address
        in cluster.get("configmap", "cluster-info", "--namespace=kube-public")["data"]["kubeconfig"]
    )


@follows("take-over", "add-ons")
def test_from_kubespray_to_an_edge_site_with_a_chart(reader, own_lab, mirror):
    mirror.add_helm()
    mirror.add_charts(OPENYURT_CHARTS, *charts.openyurt_stand_ins("1.7.0"))
    mirror.add_charts(shop.REPOSITORY, shop.chart("1.0.0"))
    cluster = layouts.kubespray_like(own_lab)
    adopt(reader, cluster)
    reader.follow("take-over", names(worker1=cluster.worker))
    assert witness.unit(cluster.control_plane, "etcd-member") == "enabled active"

    reader.api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})
    with reader.open("edge-site", {"worker1 worker2": cluster.worker.name}) as guide:
        guide.run(until="Revert to plain nodes")
        witness.assert_openyurt_node(cluster, cluster.worker, pool="shop1")
        guide.run()

    printed = reader.follow("add-ons", {"https://charts.example.com": shop.REPOSITORY})
    password = base64.b64decode(
        cluster.get("secret", "shop", "--namespace=shop")["data"]["password"]
    ).decode()
    assert (len(password), password in printed) == (32, False)
