"""Add-ons on a real cluster, with the real Helm."""

import base64
import hashlib
import json
from pathlib import Path
from signal import SIGKILL

import pytest

from nodes import add_on_presets
from nodes.add_on_presets import OPENYURT_CHARTS
from provisioning.remote import artifacts
from tests.add_ons import shop
from tests.clusters.plot import LAB_SETTINGS
from tests.fleet.files import planned, text
from tests.lab import Cluster, charts
from tests.lab.images import pause_image
from tests.support import witness
from tests.support.api import step

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

PASSWORD = 'tr0ub4dor: "&3\n{{ x }}'
IN_SHOP = "--namespace=shop"


@pytest.fixture
def cluster_of_plot(plot):
    cluster = plot.lab.cluster()
    cluster.control_plane.write("/usr/local/bin/helm", charts.helm().read_bytes(), 0o755)
    plot.adopt(cluster.control_plane)
    plot.api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})
    return cluster


def helm(cluster, arguments):
    return cluster.control_plane.sh(f"helm --kubeconfig /etc/kubernetes/admin.conf {arguments}")


def releases(cluster):
    listed = json.loads(helm(cluster, "list --all-namespaces --output json"))
    return {one["name"]: (one["chart"], one["status"]) for one in listed}


def drift(plot):
    plot.run("check")
    return " ".join(one["diff"] for one in plot.api.get("drift/")["results"])


def test_a_charts_life(plot, mirror, cluster_of_plot):
    cluster, api = cluster_of_plot, plot.api
    first, second = shop.chart("1.0.0", extras=("banner", "space")), shop.chart("1.1.0", ("colour", "size"))
    mirror.add_charts(shop.REPOSITORY, first, second)
    values = {"password": "${secret:shop-password}"}
    api.change("clusters", "prod", add_ons=[shop.entry("1.0.0", values=values)])
    assert "nodeyard add secret shop-password" in plot.refused("add-ons")
    api.add("secrets", name="shop-password", cluster="prod", value=PASSWORD)
    assert "is not installed" in drift(plot)

    plan = plot.run("add-ons", plan=True)
    assert "Create Deployment shop" in step(plan, "release-shop")["diff"]
    assert (releases(cluster), cluster.get("crd", "tills.shop.example")) == ({}, None)
    plot.site.arm("add-ons.release-shop.after", SIGKILL)
    assert plot.site.see_through(api, api.start("add-ons", from_plan=plan["id"]))[1] == 1
    assert releases(cluster) == {"shop": ("shop-1.0.0", "deployed")}
    assert cluster.get("deployment", "shop", IN_SHOP)["status"]["availableReplicas"] == 1
    assert base64.b64decode(cluster.get("secret", "shop", IN_SHOP)["data"]["password"]).decode() == PASSWORD
    assert (drift(plot), plot.run("add-ons")["changed"]) == ("", False)
    assert [(one["version"], one["healthy"]) for one in api.get("add-ons/")["results"]] == [("1.0.0", True)]

    cluster.kubectl("patch", "configmap", "banner", IN_SHOP, '--patch={"data": {"text": "edited"}}')
    assert "text: edited" in drift(plot)
    plot.planned("add-ons")
    assert cluster.get("configmap", "banner", IN_SHOP)["data"] == {"text": "hello"}
    assert api.get("drift/")["results"] == []

    outdated = plot.run("add-ons", plan=True)["id"]
    cluster.kubectl("scale", "deployment", "shop", "--replicas=2", IN_SHOP)
    api.change("clusters", "prod", add_ons=[shop.entry("1.1.0", values=values, digest="0" * 64)])
    assert not api.finish(api.start("add-ons", from_plan=outdated), "failed")["changed"]
    assert "but it is pinned to 000" in plot.refused("add-ons")
    api.change("secrets", "shop-password", value="another one")
    api.change("clusters", "prod", add_ons=[shop.entry("1.1.0", values=values)])
    diff = step(plot.planned("add-ons"), "release-shop")["diff"]
    assert all(
        one in diff
        for one in (
            "Delete ConfigMap banner",
            "Keep Namespace shop-data",
            "+        version: 1.1.0",
            "-  replicas: 2",
        )
    )
    assert (cluster.get("configmap", "banner", IN_SHOP), releases(cluster)["shop"][0]) == (None, "shop-1.1.0")
    assert cluster.get("namespace", "shop-data")["status"]["phase"] == "Active"
    assert '"size"' in json.dumps(cluster.get("crd", "tills.shop.example")["spec"])

    api.change("clusters", "prod", add_ons=[shop.entry("1.1.0", values=values | {"pause": "missing:1"})])
    assert "ErrImageNeverPull" in plot.run("add-ons", state="failed", timeout=10)["error"]
    assert api.get("add-ons/")["results"][0]["healthy"] is False

    api.change("clusters", "prod", add_ons=[])
    plot.planned("add-ons", remove=["shop"])
    assert (releases(cluster), api.get("add-ons/")["results"]) == ({}, [])
    assert cluster.get("crd", "tills.shop.example")

    for run in api.get("runs/")["results"]:
        api.get(f"runs/{run['id']}/")
        api.chunks(run["id"])
    api.get("audit/")
    said = " ".join([*api.answers, plot.site.output])
    assert [one for one in ("tr0ub4dor", "another one", "dHIwdWI0") if one in said] == []


def test_what_others_own_is_left_to_them(plot, mirror, cluster_of_plot):
    cluster, api = cluster_of_plot, plot.api
    mirror.add_charts(shop.REPOSITORY, chart := shop.chart("1.0.0"))
    cluster.control_plane.write("/root/shop.tgz", chart)
    helm(
        cluster, "install shop /root/shop.tgz --namespace shop --create-namespace --set password=theirs-alone"
    )
    once = {"name": "banner", "manifests": shop.EXTRAS["banner"], "once": True}
    api.change("clusters", "prod", add_ons=[shop.entry("1.0.0", values={"replicas": 2}), once])
    assert "which Nodeyard did not install" in plot.refused("add-ons")

    plot.planned("add-ons", take_ownership=True)
    assert cluster.get("deployment", "shop", IN_SHOP)["status"]["availableReplicas"] == 2
    assert not any("theirs-alone" in one for one in api.answers)
    cluster.kubectl("delete", "configmap", "banner", "--namespace=kube-system")
    assert (drift(plot), plot.run("add-ons")["changed"]) == ("", False)
    helm(cluster, "upgrade shop /root/shop.tgz --namespace shop --set replicas=1 --force-conflicts")
    assert "was changed with Helm" in drift(plot)

    cluster.install_openyurt()
    (host,) = plot.hosts(1, images=False)
    plot.run("join", host, verify=False)
    plot.run("convert", host, verify=False)
    assert releases(cluster).keys() == {"shop", "banner"}


def test_openyurt_comes_with_the_first_convert_and_is_upgraded_in_one_run(plot, mirror, cluster_of_plot):
    cluster, api = cluster_of_plot, plot.api
    mirror.add_charts(OPENYURT_CHARTS, *charts.openyurt_stand_ins("1.7.0"))
    mirror.add_yurthub("v1.7.1")
    hosts = online, offline = plot.hosts(2, images=False)
    plot.run("join", *hosts, verify=False)
    assert "Make a plan" in plot.refused("convert", online)

    plan = plot.run("convert", *hosts, plan=True, verify=False)
    assert "This plan installs it" in json.dumps(api.children(plan)[online.name])
    assert releases(cluster) == {}
    api.finish(api.start("convert", from_plan=plan["id"]))
    assert releases(cluster) == {name: (f"{name}-1.7.0", "deployed") for name in ("yurt-manager", "yurthub")}
    for host in hosts:
        witness.assert_openyurt_node(cluster, host)
    assert drift(plot) == ""

    offline.power_off()
    plan = plot.run("upgrade-openyurt", version="v1.7.1", plan=True, verify=False)
    run = api.finish(api.start("upgrade-openyurt", from_plan=plan["id"]))
    assert '"tag":"v1.7.1"' in helm(cluster, "get values yurt-manager --namespace kube-system --output json")
    assert "v1.7.1" in online.sh("yurthub --version")
    assert api.children(run)[offline.name]["passed_over"] == "offline"
    assert plot.inventory["yurthub_version"] == "v1.7.1"


def test_a_fleet_file_brings_openyurt_an_edge_node_and_a_chart(plot, mirror, cluster_of_plot):
    cluster = cluster_of_plot
    mirror.add_charts(OPENYURT_CHARTS, *charts.openyurt_stand_ins("1.7.0"))
    mirror.add_charts(shop.REPOSITORY, shop.chart("1.0.0"))
    host = plot.lab.host()
    node = {
        "name": host.name,
        "address": host.address,
        "credential": "lab",
        "cluster": "prod",
        "mode": "edge",
    }

    for replicas in (1, 2):
        add_ons = [
            {"name": "yurt-manager"},
            {"name": "yurthub"},
            shop.entry("1.0.0", values={"replicas": replicas}),
        ]
        file = text(clusters=[{"name": "prod", "add_ons": add_ons}], nodes=[node])
        plan = planned(plot.api, file)
        assert plan["summary"]["changes"] > 2
        plot.api.finish(plot.api.start("apply", from_plan=plan["id"]))
        assert cluster.get("deployment", "shop", IN_SHOP)["status"]["availableReplicas"] == replicas
        assert not planned(plot.api, file)["changed"]
    witness.assert_openyurt_node(cluster, host)


def test_a_bundle_has_helm_the_chart_and_its_image(plot, mirror, cluster_of_plot, tmp_path):
    k3s, image = "v1.33.4+k3s1", "docker.io/library/shop:1"  # a bundle for k3s needs the fewest other files
    parts = {
        one.location: b"unused" for one in (artifacts.k3s(k3s, "amd64"), artifacts.k3s_images(k3s, "amd64"))
    }
    sums = "".join(f"{hashlib.sha256(b'unused').hexdigest()}  {Path(one).name}\n" for one in parts)
    for path, content in (parts | {artifacts.k3s(k3s, "amd64").checksums: sums.encode()}).items():
        mirror.add(path, content)
    mirror.add_image(([image], *pause_image()[1:]))
    mirror.add_chart_to_registry("registry.example/charts/shop:1.0.0", shop.chart("1.0.0"))
    add_ons = [shop.entry("1.0.0", repository="oci://registry.example/charts", values={"pause": image})]
    (listed := tmp_path / "add-ons.yaml").write_text(json.dumps(add_ons))
    plot.site.command(
        "bundle", k3s, bundle := tmp_path / "site.bundle", "--yurthub=none", "--add-ons", listed
    )
    plot.site.command("load-bundle", bundle)
    mirror.requests.clear()

    plot.api.change("clusters", "prod", add_ons=add_ons)
    plot.planned("add-ons")
    assert cluster_of_plot.get("deployment", "shop", IN_SHOP)["status"]["availableReplicas"] == 1
    assert mirror.requests == []


def test_a_new_cluster_gets_a_presets_chart_with_its_pod_range(plot, mirror):
    """The chart is a stand-in, and the hosts have a pod network of their own."""
    echo = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: given}\ndata:\n  all: {{ toJson .Values | quote }}"
    )
    preset = add_on_presets.pod_network("cilium", [])
    mirror.add_charts(
        preset["repository"], charts.chart("cilium", preset["version"], {"templates/a.yaml": echo})
    )
    (plane,) = plot.hosts(1)
    plot.planned(
        "create-cluster", plane, **LAB_SETTINGS | {"pod_network": "cilium", "pod_range": "10.9.0.0/16"}
    )
    given = json.loads(Cluster(plane).get("configmap", "given", "--namespace=kube-system")["data"]["all"])
    assert given["ipam"]["operator"] == {"clusterPoolIPv4PodCIDRList": ["10.9.0.0/16"]}
    assert (drift(plot), plot.run("add-ons")["changed"]) == ("", False)
