"""Upgrades of real clusters. Judged by the hosts, the API and a workload."""

import os
import re
from pathlib import Path

import pytest
import yaml

from tests.clusters.plot import assert_no_secret, assert_voters, etcdctl
from tests.lab import ETCD_VERSION, Cluster, add_ons, depot, wait_until
from tests.support import witness, workloads
from tests.support.api import changed_steps, step
from tests.support.writer import Writer

pytestmark = [pytest.mark.alone, pytest.mark.slow, pytest.mark.timeout(2400)]

OLD, NEW = "1.32.3", "1.33.4"
WITHOUT_COREDNS = {"ignore_preflight_errors": ["CoreDNSUnsupportedPlugins", "CoreDNSMigration"]}
API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"


def kubelets(cluster):
    return {
        one["metadata"]["name"]: one["status"]["nodeInfo"]["kubeletVersion"]
        for one in cluster.get("nodes")["items"]
    }


def cordoned(cluster):
    return {
        one["metadata"]["name"] for one in cluster.get("nodes")["items"] if one["spec"].get("unschedulable")
    }


def configure(cluster, **changes):
    """Change kubeadm-config, and return what those keys were."""
    stored = cluster.get("configmap", "kubeadm-config", "--namespace=kube-system")
    before = yaml.safe_load(stored["data"]["ClusterConfiguration"])
    stored["data"]["ClusterConfiguration"] = yaml.safe_dump(before | changes)
    cluster.kubectl("replace", "--filename=-", input=yaml.safe_dump(stored))
    return {key: before.get(key) for key in changes}


def with_openyurt(plot, cluster):
    cluster.install_openyurt()
    plot.api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})


def test_one_minor_with_an_edge_and_a_plain_worker_through_a_kill(plot):
    api = plot.api
    plane, edge, plain, late = plot.hosts(4, images=False, kubernetes=OLD)
    cluster = Cluster.create(plane, OLD)
    plane.load_control_plane_images(NEW)
    depot.install_as_packages(plain, OLD, NEW)
    plane.sh(f"sed -i 's/^    - --allow-privileged=true/&\\n    - --v=1/' {API_SERVER}")
    wait_until(
        lambda: (
            plane.sh(
                "pgrep -f 'kube-apiserver.*--v=[1]' >/dev/null && curl -sk https://127.0.0.1:6443/readyz",
                check=False,
            )
            == "ok"
        ),
        "the edited API server",
    )
    with_openyurt(plot, cluster)
    plot.run("adopt", plane)
    plot.run("join", edge, mode="edge", pool="shop")
    plot.run("join", plain, late)
    cluster.kubectl("cordon", late.name)
    workloads.deploy(cluster, "web", replicas=2, min_available=1)
    workloads.deploy(cluster, "till", 1, 0, nodeSelector={witness.POOL_LABEL: "shop"})
    by_hand = witness.start_pod(cluster, plain, "by-hand")
    kept = witness.identity(cluster, by_hand)[0]
    configure(cluster, featureGates={"NodeLocalCRISocket": True})
    params = {"version": NEW, "without": [late.name], **WITHOUT_COREDNS}

    plan = plot.run("upgrade", plan=True, **params)

    plans = api.children(plan)
    assert list(plans) == [None, plane.name, edge.name, plain.name]
    outlook = step(plans[None], "outlook")["diff"]
    assert f"{late.name} stays at v{OLD}" in outlook
    assert re.findall(r"(?m)^[-+] .*", outlook) == ["-    - --v=1"]
    assert re.search(
        r"Evict default/till-\S+; no other node can run it", step(plans[edge.name], "drain")["diff"]
    )
    assert "the package kubeadm, with apt-get" in step(plans[plain.name], "upgrade-kubeadm")["diff"]
    assert set(kubelets(cluster).values()) == {f"v{OLD}"}

    with workloads.ReadyPods(cluster, "web") as web:
        run_id = api.start("upgrade", from_plan=plan["id"])
        api.until(
            run_id, lambda _: "[upgrade/staticpods]" in api.log(run_id, "kubeadm-upgrade"), 600, every=2
        )
        plot.site.kill(plot.site.server)
        run, deaths = plot.site.see_through(api, run_id, seconds=1200)

    print(f"{len(web.counts)} looks at the Deployment, the fewest ready {min(web.counts)}")
    assert not web.outages, yaml.safe_dump(web.outages)
    assert (deaths, min(web.counts)) == (1, 1)
    assert len(web.counts) > 100
    assert kubelets(cluster) == {host.name: f"v{NEW}" for host in (plane, edge, plain)} | {
        late.name: f"v{OLD}"
    }
    assert f'"gitVersion": "v{NEW}"' in cluster.kubectl("get", "--raw=/version")
    assert plot.inventory["version"] == f"v{NEW}"
    assert api.log(run_id, "kubeadm-upgrade").count("You have chosen to upgrade") == 1
    for name, child in api.children(run).items():
        assert {step(plans[name], one)["verdict"] for one in changed_steps(child)} == {"needed"}
    assert [one["reason"] for one in plot.snapshots] == ["before-change"]
    assert cordoned(cluster) == {late.name}
    assert witness.identity(cluster, by_hand)[0] == kept
    assert plain.sh("dpkg-query -Wf '${Version} ' kubeadm kubelet kubectl").split() == [f"{NEW}-1.1"] * 3
    assert plain.sh("apt-mark showhold").split() == ["kubeadm", "kubectl", "kubelet"]
    assert b"--container-runtime-endpoint" not in edge.read(witness.FLAGS)  # so kubeadm did rewrite it
    witness.assert_openyurt_node(cluster, edge, pool="shop")
    assert not plot.run("check")["changed"]
    assert not plot.run("upgrade", **params)["changed"]
    plot.run("revert", edge)
    witness.assert_plain_node(cluster, edge)

    # The one that was left behind is unwell when its turn comes, and was cordoned before.
    late.sh("systemctl stop kubelet")
    wait_until(
        lambda: not witness.is_ready(cluster.get("node", late.name)), "it to be not Ready", timeout=120
    )
    stopped = plot.run("upgrade", late, state="failed", version=NEW, timeout=20)
    assert "to be Ready before its upgrade" in api.children(stopped)[late.name]["error"]
    late.sh("systemctl start kubelet")
    cluster.wait_until_ready(late.name)
    api.finish(api.steer(stopped["id"], "resume"))
    assert set(kubelets(cluster).values()) == {f"v{NEW}"}
    assert cordoned(cluster) == {late.name}
    assert_no_secret(plot)


def test_what_would_go_wrong_is_refused_before_any_change(plot, mirror):
    def refusal(version):
        run = plot.run("upgrade", state="failed", version=version)
        assert not run["changed"]
        return plot.api.children(run)[None]["error"]

    (plane,) = plot.hosts(1)
    cluster = plot.create([plane], layout="colocated")
    assert "returned HTTP 404" in refusal("1.33.9")

    # Kubespray's report 12626: kubeadm-config says that etcd is stacked, and it is not.
    before = configure(cluster, etcd={"local": {"dataDir": "/var/lib/etcd"}})
    assert "kubeadm-config says that etcd is stacked" in refusal(NEW)
    configure(cluster, **before)

    status = {"nodeInfo": {"kubeletVersion": "v1.29.4"}}
    cluster.kubectl(
        "create",
        "--filename=-",
        input=yaml.safe_dump(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "ancient"}, "status": status}
        ),
    )
    assert "The kubelet on ancient is v1.29.4, which is too old" in refusal(NEW)
    assert plot.snapshots == []


def test_to_1_34_with_own_settings_and_a_pinned_stacked_etcd_and_then_a_new_node(plot, mirror):
    target = "1.34.3"
    mirror.add_kubernetes(target)
    (plane,), (worker,) = plot.hosts(1), plot.hosts(1, images=False, kubernetes=None)
    plane.load_control_plane_images(target)
    built = add_ons.kubeadm_images(NEW)["etcd"]
    plane.sh(f"ctr -n k8s.io images tag {built} registry.k8s.io/etcd:{ETCD_VERSION}-0")
    cluster = plot.create([plane], etcd_version=ETCD_VERSION)

    settings = {"kubelet_config": {"maxPods": 77}, "kubelet_args": {"node-status-max-images": "7"}}
    plot.api.change("clusters", "prod", api_server_args={"event-ttl": "2h"}, **settings)
    plot.run("configure")

    plot.run("upgrade", version=target, **WITHOUT_COREDNS)
    assert cluster.get("node", plane.name)["status"]["capacity"]["pods"] == "77"
    assert "--node-status-max-images=7" in plane.sh("pgrep -ax kubelet")
    assert "--event-ttl=2h" in plane.sh("pgrep -ax kube-apiserver")
    with_openyurt(plot, cluster)
    plot.planned("join", worker, mode="edge")

    assert f'"gitVersion": "v{target}"' in cluster.kubectl("get", "--raw=/version")
    assert kubelets(cluster) == {plane.name: f"v{target}", worker.name: f"v{target}"}
    witness.assert_openyurt_node(cluster, worker)
    assert not plot.run("check")["changed"]
    plot.run("reset", worker)
    witness.assert_has_left(cluster, worker)


@pytest.mark.skipif("NODEYARD_TEST_ETCD" not in os.environ, reason="NODEYARD_TEST_ETCD names no etcd v3.5.33")
def test_to_1_34_on_three_control_planes_whose_etcd_must_move(plot, mirror):
    target = "1.34.3"
    mirror.add_kubernetes(target)
    mirror.add_etcd_program("v3.5.33", Path(os.environ["NODEYARD_TEST_ETCD"]))
    planes, (edge,) = plot.hosts(3), plot.hosts(1, images=False)
    address = plot.lab.spare_address()
    cluster = plot.create(planes, layout="colocated", virtual_ip=address)
    for host in planes:
        host.load_control_plane_images(target)
    with_openyurt(plot, cluster)
    plot.run("join", edge, mode="edge")

    with Writer.of(planes[0], f"{address}:6443") as writer:
        plan = plot.run("upgrade", plan=True, version=target, **WITHOUT_COREDNS)
        plot.api.finish(plot.api.start("upgrade", from_plan=plan["id"]), seconds=1800)

    print(writer)
    assert writer.lost() == []
    assert writer.longest_wait < 30, writer
    assert etcdctl(planes[0], "endpoint status --cluster").count(" 3.5.33,") == 3
    assert_voters(*planes)
    assert set(kubelets(cluster).values()) == {f"v{target}"}
    assert all(f":v{target}".encode() in host.read(API_SERVER) for host in planes)
    witness.assert_openyurt_node(cluster, edge)
    assert not plot.run("check")["changed"]
