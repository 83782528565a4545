"""`configure` on lab hosts. The Node and the host's processes show what is in effect."""

import json

import pytest

from nodes import desired
from nodes.models import Cluster, Node
from tests.hosts.test_drift import check
from tests.lab import wait_until
from tests.support import witness
from tests.support.api import changed_steps
from tests.support.runs import plan_run_repeat

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# For each setting, edits after which a joined edge node, or else the control plane, differs.
PROXY = {"proxy": "http://127.0.0.1:1"}
EDITS = {
    Node: {
        "labels": {"labels": {"rack": "z9"}},
        "taints": {"taints": ["quiet:PreferNoSchedule"]},
        "node_ip": {"node_ip": "127.0.0.9"},
        "provider_id": {"provider_id": "lab://one"},
        "kubelet_args": {"kubelet_args": {"max-pods": "41"}},
        "kubelet_config": {"kubelet_config": {"maxPods": 42}},
        "mode": {"mode": "cloud"},
        "pool": {"pool": "elsewhere"},
        "hub_form": {"hub_form": "pod"},
        "hub_identity": {"hub_identity": "token"},
        "hub_clients": {"hub_clients": "workloads"},
        "autonomy": {"autonomy": "1h"},
    },
    Cluster: {
        "cloud_provider": {"cloud_provider": "external"},
        "kubelet_args": {"kubelet_args": {"max-pods": "43"}},
        "kubelet_config": {"kubelet_config": {"maxPods": 44}},
        "pool_settings": {"pool_settings": {"default-edge": {"kubelet_config": {"maxPods": 45}}}},
        "proxy": PROXY,
        "proxy_login": PROXY | {"proxy_login": "me:hush"},
        "no_proxy": PROXY | {"no_proxy": [".example.com"]},
        "registry_mirrors": {"registry_mirrors": {"registry.example": "http://127.0.0.1:1"}},
        "trusted_cas": {"trusted_cas": None},  # the test takes the cluster's own CA
        "yurthub_version": {"yurthub_version": "v1.6.1"},
        "yurthub_image": {"yurthub_image": "registry.example/hub", "yurthub_version": "v1.6.1"},
        "yurthub_args": {"yurthub_args": {"enable-dummy-if": "false", "v": "3"}},
        "api_server_args": {"api_server_args": {"event-ttl": "2h"}},
        "controller_manager_args": {"controller_manager_args": {"terminated-pod-gc-threshold": "99"}},
        "scheduler_args": {"scheduler_args": {"v": "1"}},
    },
}


def capacity(cluster, host):
    return cluster.get("node", host.name)["status"]["capacity"]["pods"]


def taints(cluster, host):
    return {one["key"] for one in cluster.get("node", host.name)["spec"].get("taints", [])}


def command_line(host, program):
    return host.sh(f"pgrep -ax {program[:15]}", check=False)


def wait_for_capacity(cluster, host, pods):
    wait_until(lambda: capacity(cluster, host) == pods, f"room for {pods} pods")


def test_only_the_labels_and_taints_that_nodeyard_set_are_removed(yard):
    api, cluster = yard.api, yard.cluster
    host = yard.joined(labels={"rack": "a1", "disk": "ssd"}, taints=["db:NoSchedule"])
    cluster.kubectl("label", "node", host.name, "theirs=yes")
    cluster.kubectl("taint", "node", host.name, "theirs:PreferNoSchedule")
    api.change("nodes", host.name, labels={"rack": "b2", "theirs": "yes"})
    api.run("configure", host.name)
    kubelet = host.sh("pgrep -x kubelet")

    api.change("nodes", host.name, labels={"rack": "b2"}, taints=[])
    assert api.get(f"nodes/{host.name}/")["unchecked_edits"] == "labels taints"
    plan_run_repeat(api, cluster, host, "configure")
    assert witness.labels(cluster, host).items() >= {"rack": "b2", "theirs": "yes"}.items()
    assert ("disk" in witness.labels(cluster, host), taints(cluster, host)) == (False, {"theirs"})
    assert (host.sh("pgrep -x kubelet"), api.get(f"nodes/{host.name}/")["unchecked_edits"]) == (kubelet, "")
    assert b"disk=ssd" not in host.read(witness.FLAGS)

    cluster.kubectl("label", "node", host.name, "disk=ssd")  # now it is somebody else's
    assert check(api, host) == {}
    api.run("configure", host.name, params={"remove_labels": ["disk"], "remove_taints": ["theirs"]})
    assert ("disk" in witness.labels(cluster, host), taints(cluster, host)) == (False, set())


def test_kubelet_settings_change_in_place_and_bad_ones_are_put_back(yard):
    api, cluster, host = yard.api, yard.cluster, yard.joined(mode="edge", kubelet_args={"max-pods": "40"})
    pod = witness.start_pod(cluster, host, "tenant")
    uid = cluster.get("pod", pod)["status"]["containerStatuses"][0]["containerID"]

    plan_run_repeat(api, cluster, host, "configure", params={"kubelet_args": {"max-pods": "50"}})
    wait_for_capacity(cluster, host, "50")
    params = {"kubelet_config": {"maxPods": 60}}
    assert "would override" in api.run("configure", host.name, params=params, state="failed")["error"]
    api.run("configure", host.name, params=params | {"remove_kubelet_args": ["max-pods"]})
    wait_for_capacity(cluster, host, "60")
    assert check(api, host) == {}

    unknown = api.run("configure", host.name, params={"kubelet_args": {"max-pod": "1"}}, state="failed")
    assert ("unknown flag" in unknown["error"], unknown["changed"]) == (True, False)
    for field, value, said in (
        ("maxPod", 5, "does not know the field maxPod"),
        ("cpuManagerPolicy", "x", "keeps exiting"),
    ):
        run = api.run("configure", host.name, params={"kubelet_config": {field: value}}, state="failed")
        assert (said in run["error"], "put-back-settings" in changed_steps(run)) == (True, True)
        assert field not in json.loads(host.read("/etc/kubernetes/kubelet.conf.d/50-nodeyard.conf"))
        assert witness.unit(host, "kubelet") == "enabled active"
        assert check(api, host).keys() == {"kubelet-settings"}
        api.roll_back(run["id"])

    api.change("nodes", host.name, kubelet_config={})
    api.run("repair", host.name)
    wait_for_capacity(cluster, host, "110")
    witness.assert_openyurt_node(cluster, host)
    assert cluster.get("pod", pod)["status"]["containerStatuses"][0]["containerID"] == uid
    assert check(api, host) == {}
    cluster.kubectl("delete", "pod", pod, "--grace-period=1")


def test_a_batch_stops_at_its_first_node_and_a_join_takes_the_pools_settings(yard):
    api, cluster = yard.api, yard.cluster
    with yard.cluster_setting(pool_settings={"default-edge": {"kubelet_config": {"maxPods": 33}}}):
        hosts = [yard.joined(mode="edge"), yard.joined()]
        assert [capacity(cluster, host) for host in hosts] == ["33", "110"]
        names, before = [host.name for host in hosts], hosts[1].sh("pgrep -x kubelet")

        batch = api.run("configure", *names, params={"kubelet_config": {"maxPod": 1}}, state="failed")
        assert [one["state"] for one in api.children(batch).values()] == ["failed", "cancelled"]
        assert hosts[1].sh("pgrep -x kubelet") == before

        api.change("nodes", names[0], kubelet_config={}, mode="plain")
        api.change("nodes", names[1], mode="edge")
        api.run("configure", *names)
        witness.assert_plain_node(cluster, hosts[0])
        witness.assert_openyurt_node(cluster, hosts[1])
        for host, pods in zip(hosts, ("110", "33"), strict=True):
            wait_for_capacity(cluster, host, pods)


def test_every_setting_is_drift_that_a_plan_of_configure_would_change(yard):
    api, host, plane = yard.api, yard.joined(mode="edge"), yard.cluster.control_plane
    settings = {Node: ("nodes", host.name), Cluster: ("clusters", "lab")}
    for model, (kind, name) in settings.items():
        for field, edits in EDITS[model].items():
            before = api.get(f"{kind}/{name}/")
            where = plane if field in desired.CONTROL_PLANE_ARGUMENTS else host
            api.change(kind, name, **{key: value or before["ca_certificate"] for key, value in edits.items()})
            try:
                api.run("check", where.name)
                found = [one["aspect"] for one in api.get(f"drift/?node__name={where.name}")["results"]]
                assert desired.ASPECTS[field] in found, field
                plan = api.until(
                    api.start("configure", where.name, plan=True), lambda run: run["finished_at"]
                )
                assert plan["changed"] or plan["problems"], field
            finally:
                api.change(kind, name, **{key: before.get(key, "") for key in edits})
    for one in (host, plane):
        api.run("check", one.name)


def test_a_control_planes_arguments_are_applied_stored_put_back_and_removed(yard):
    api, cluster, plane = yard.api, yard.cluster, yard.cluster.control_plane

    def stored():
        return cluster.kubectl(
            "get", "configmap", "kubeadm-config", "--namespace=kube-system", "--output=yaml"
        )

    manifests = plane.sh("cat /etc/kubernetes/manifests/kube-*.yaml")
    api.run("check", plane.name)
    admission = {"enable-admission-plugins": "NodeRestriction,AlwaysAdmit"}
    with yard.cluster_setting(api_server_args={"event-ttl": "2h"} | admission, scheduler_args={"v": "1"}):
        api.finish(api.start("configure", plane.name), seconds=600)
        assert "--event-ttl=2h" in command_line(plane, "kube-apiserver")
        assert ("--v=1" in command_line(plane, "kube-scheduler"), "event-ttl" in stored()) == (True, True)
        assert api.get(f"drift/?node__name={plane.name}")["results"] == []

        api.change("clusters", "lab", api_server_args={"event-ttl": "never"} | admission)
        failed = api.finish(api.start("configure", plane.name), "failed", seconds=600)
        assert 'invalid argument "never"' in failed["error"]
        assert ("--event-ttl=2h" in command_line(plane, "kube-apiserver"), "never" in stored()) == (
            True,
            False,
        )

    api.finish(api.start("configure", plane.name), seconds=600)
    assert (plane.sh("cat /etc/kubernetes/manifests/kube-*.yaml"), "event-ttl" in stored()) == (
        manifests,
        False,
    )
    assert api.get(f"drift/?node__name={plane.name}")["results"] == []
