"""A cluster with Kubespray's layout becomes one that every workflow accepts."""

import json
from signal import SIGKILL

import pytest

from nodes.add_on_presets import OPENYURT_CHARTS
from tests.clusters.plot import CONTROL_PLANE, assert_control_planes, etcdctl, members
from tests.lab import charts, layouts, wait_until
from tests.support import witness
from tests.support.writer import Writer

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

OLD, NEW = "1.32.3", "1.33.4"
KUBELET_FILES = "/var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env"


def running_configuration(cluster, host):
    def read():
        """The kubelet asks the API server about the caller, through a proxy that may still be checking it."""
        return cluster.kubectl("get", f"--raw=/api/v1/nodes/{host.name}/proxy/configz", check=False)

    return json.loads(wait_until(read, "the kubelet's configuration"))["kubeletconfig"]


def containers(host):
    """Without the two that give up their leases if the only etcd member is away for long."""
    tasks = [line.split() for line in host.sh("ctr --namespace k8s.io tasks list").splitlines()[1:]]
    leaders = host.sh("pgrep '^kube-(controller|scheduler)' || true").split()
    return sorted(task for task in tasks if task[2] == "RUNNING" and task[1] not in leaders)


def stored(cluster, name):
    return json.dumps(cluster.get("configmap", name, "--namespace=kube-system")["data"])


def test_kubesprays_cluster_is_taken_over_converted_upgraded_and_grown(plot, mirror):
    mirror.add_helm()
    mirror.add_charts(OPENYURT_CHARTS, *charts.openyurt_stand_ins("1.7.0"))
    cluster = layouts.kubespray_like(plot.lab, version=OLD)
    plane, worker = nodes = cluster.control_plane, cluster.worker
    plot.adopt(plane)
    plot.api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})
    cluster.kubectl("create", "secret", "generic", "sealed", "--from-literal=key=value")
    pod = witness.start_pod(cluster, worker, "tenant")
    before = [(running_configuration(cluster, host), containers(host)) for host in nodes]

    with Writer.of(plane, cluster.endpoint) as writer:
        plan = plot.run("take-over", plan=True)
        assert [plot.api.get(f"runs/{one}/")["node"] for one in plan["children"]] == [
            worker.name,
            plane.name,
            None,
        ]
        for point in ("kubeadm-files.during", "switch-member.during"):
            plot.site.arm(f"take-over.{point}", SIGKILL)
        _, deaths = plot.site.see_through(plot.api, plot.api.start("take-over", from_plan=plan["id"]))
        assert (deaths, plot.site.armed) == (2, [])
        for host, (configuration, running) in zip(nodes, before, strict=True):
            assert running_configuration(cluster, host) == configuration
            assert containers(host) == running
        assert (witness.unit(plane, "etcd-member"), witness.unit(plane, "etcd")) == (
            "enabled active",
            "disabled inactive",
        )
        assert (list(members(plane)), plot.inventory["etcd_members"][0]["quota"]) == (["etcd1"], 3 * 2**30)
        assert f"https://{cluster.endpoint}" in stored(cluster, "kube-proxy")
        node = plot.api.get(f"nodes/{worker.name}/")
        assert (node["kubelet_config"]["maxPods"], node["kubelet_args"]["v"]) == (120, "2")
        assert not plot.run("check")["changed"], plot.api.get("drift/")
        assert not plot.run("take-over")["changed"]

        tenant = witness.identity(cluster, pod)
        plot.planned("convert", worker)
        witness.assert_openyurt_node(cluster, worker)
        assert witness.identity(cluster, pod) == tenant

        cluster.kubectl("delete", "pod", pod, "--now")
        plane.load_control_plane_images(NEW)
        ignored = ["CoreDNSUnsupportedPlugins", "CoreDNSMigration"]
        upgrade = plot.run("upgrade", version=NEW, ignore_preflight_errors=ignored, drain="skip")
        assert "local kubelet settings" not in json.dumps(list(plot.api.children(upgrade).values()))
        for host, (configuration, _) in zip(nodes, before, strict=True):
            assert cluster.get("node", host.name)["status"]["nodeInfo"]["kubeletVersion"] == f"v{NEW}"
            now = running_configuration(cluster, host)
            assert {name: now[name] for name in configuration.keys() & now.keys()} == {
                name: configuration[name] for name in configuration.keys() & now.keys()
            }
            assert (now["maxPods"], now["clusterDNS"]) == (120, ["169.254.25.10"])

        (second,) = plot.hosts(1)
        plot.planned("join", second, **CONTROL_PLANE)
        assert_control_planes(plane, second)
        read = "kubectl --kubeconfig /etc/kubernetes/admin.conf get secret sealed -o jsonpath={.data.key}"
        assert second.sh(f"{read} --server https://{second.address}:6443") == "dmFsdWU="
        assert "secretbox" in etcdctl(plane, "get /registry/secrets/default/sealed | tr -cd '[:print:]'")
    assert writer.lost() == []
    print(writer)


def test_it_refuses_puts_back_and_is_rolled_back(plot):
    cluster = layouts.kubespray_like(plot.lab, etcd_apart=True)
    plane, worker, store = cluster.control_plane, cluster.worker, cluster.etcd_host
    plot.adopt(plane)

    worker.sh("sed -i s/--v=2/--v=3/ /etc/kubernetes/kubelet.env")
    assert "edited after the kubelet started" in plot.run("take-over", worker, state="failed")["error"]
    worker.sh("sed -i s/--v=3/--v=2/ /etc/kubernetes/kubelet.env")

    def state():
        hosts = [(witness.kubelet_arguments(one), one.sh(f"cat {KUBELET_FILES}")) for one in (plane, worker)]
        nodes = [(one["kubelet_args"], one["kubelet_config"]) for one in plot.api.get("nodes/")["results"]]
        return (
            hosts,
            nodes,
            [stored(cluster, name) for name in ("kubeadm-config", "kubelet-config", "kube-proxy")],
        )

    before, pod = state(), witness.start_pod(cluster, worker, "tenant")
    tenant, later = witness.identity(cluster, pod), "/etc/systemd/system/kubelet.service.d/20-site.conf"
    command = "/usr/local/bin/kubelet $KUBE_LOG_LEVEL $KUBELET_ADDRESS $KUBELET_HOSTNAME $KUBELET_ARGS"
    worker.write(later, f"[Service]\nExecStart=\nExecStart={command}\n")
    worker.sh("systemctl daemon-reload")
    assert "has other values for --config" in plot.run("take-over", worker, state="failed")["error"]
    assert state() == before
    worker.sh(f"rm {later}; systemctl daemon-reload")

    with Writer.of(plane, cluster.endpoint) as writer:
        run = plot.run("take-over")
        assert witness.unit(store, "etcd-member") == "enabled active"
        assert "/etc/kubernetes/ssl" not in stored(cluster, "kubeadm-config")
        plot.api.finish(plot.api.steer(run["id"], "rollback"))
    assert (state(), witness.identity(cluster, pod), writer.lost()) == (before, tenant, [])
    assert (witness.unit(store, "etcd"), store.sh("ps -o user= -C etcd").split()) == (
        "enabled active",
        ["etcd"],
    )
    assert not any(map(store.exists, ("/etc/etcd-member", "/var/lib/etcd-member/member")))
    assert plot.inventory["etcd_members"][0]["setup"]["unit"] == "etcd.service"
    assert writer.longest_wait < 30, writer

    plot.run("take-over")
    (spare,) = plot.etcd_hosts(1)
    plot.run("etcd-add", spare)
    assert sorted(members(store)) == sorted(["etcd1", spare.name])
    assert "Another installer" not in json.dumps(list(plot.api.children(plot.run("renew-certs")).values()))
    plot.run("reset", worker, force=True)
    plot.run("join", worker)
    assert running_configuration(cluster, worker)["maxPods"] == 120
