"""OpenYurt's own charts and programs, on a cluster with the real kube-proxy."""

import os
from pathlib import Path

import pytest

from nodes.add_on_presets import OPENYURT_CHARTS
from tests.clusters.plot import LAB_SETTINGS
from tests.lab import Cluster, charts
from tests.lab.images import archive_of
from tests.support import witness

REAL, TAG = os.environ.get("NODEYARD_TEST_OPENYURT"), "v1.7.0"
MANAGER = "usr/local/bin/yurt-manager"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not REAL, reason="NODEYARD_TEST_OPENYURT names no folder")
def test_a_plain_cluster_gets_an_edge_node_from_one_plan(plot, mirror):
    release = Path(REAL, TAG)
    mirror.add_yurthub(TAG, release / "yurthub")
    mirror.add_charts(
        OPENYURT_CHARTS, *(charts.packed(release / "charts" / one) for one in ("yurt-manager", "yurthub"))
    )
    (plane,), (worker,) = plot.hosts(1), plot.hosts(1, images=False)
    for host in (plane, worker):
        host.load_service_images()
        host.route_pods_to(plane, worker)
    files = {MANAGER: (release / "yurt-manager").read_bytes(), "tmp/.keep": b""}
    plane.load_images(archive_of([([f"docker.io/openyurt/yurt-manager:{TAG}"], f"/{MANAGER}", files)]))
    plot.run("create-cluster", plane, pod_network="none", kubelet_config=LAB_SETTINGS["kubelet_config"])
    plot.run("join", worker)
    plot.api.change("clusters", "prod", yurthub_args={"enable-dummy-if": "false"})
    cluster = Cluster(plane)
    pod = witness.start_pod(cluster, worker, "tenant")
    before = witness.identity(cluster, pod)

    plot.planned("convert", worker, pool="shop", autonomy="forever")

    witness.assert_openyurt_node(cluster, worker, pool="shop")
    assert witness.identity(cluster, pod) == before
    pool = cluster.get("nodepool", "shop")
    # The webhook adds the label, and the controller lists the node.
    assert (pool["metadata"]["labels"]["nodepool.openyurt.io/type"], pool["status"]["nodes"]) == (
        "edge",
        [worker.name],
    )
    assert not plot.run("check")["changed"], plot.api.get("drift/")
    assert [one["healthy"] for one in plot.api.get("add-ons/")["results"]] == [True, True]
    assert not plot.run("add-ons")["changed"]
