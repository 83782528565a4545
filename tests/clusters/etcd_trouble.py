"""Bringing about etcd's worst days."""

import json
import os
import random
import signal

from tests.clusters.plot import etcdctl
from tests.support.api import changed_steps

SMALL_QUOTA = {"quota-backend-bytes": str(32 << 20)}


def fill_with_history(cluster):
    """Overwrite one object until etcd refuses. Compacting then frees the space."""
    _write_until_refused(cluster, "big")


def fill_with_objects(cluster):
    """Write until the objects themselves fill the quota. etcd's file grows in leaps, so it takes rounds."""
    plane = cluster.control_plane
    for turn in range(10):
        _write_until_refused(cluster, f"big-{turn}-$number")
        etcdctl(plane, "defrag")
        if status(plane)["dbSize"] > 0.95 * quota(plane):
            return
        etcdctl(plane, "alarm disarm")
    raise AssertionError("etcd does not get full")


def _write_until_refused(cluster, name):
    kubectl = "kubectl --kubeconfig=/etc/kubernetes/admin.conf"
    said = cluster.control_plane.sh(
        f"""for number in $(seq 80); do
            head -c 1000000 /dev/urandom >/root/big
            {kubectl} create configmap {name} --from-file=/root/big --dry-run=client --output=json |
                {kubectl} apply --server-side --filename=- 2>&1 || break
        done"""
    )
    assert "database space exceeded" in said


def status(host):
    return json.loads(etcdctl(host, "endpoint status -w json"))[0]["Status"]


def quota(host):
    metrics = host.sh("curl -s http://127.0.0.1:2381/metrics | grep ^etcd_server_quota_backend_bytes")
    return int(float(metrics.split()[1]))


def with_kills(plot, workflow, *hosts, kills=4, **params):
    """Plan, and start the plan with Nodeyard killed in some of its steps, or in all under `make chaos`."""
    plan = plot.run(workflow, *hosts, plan=True, **params)
    needed = [one["name"] for one in plan["steps"] if one["changes"]]
    chance, is_chaos = random.Random(workflow + str(params)), os.environ.get("NODEYARD_CHAOS") == "all"
    for name in needed if is_chaos else chance.sample(needed, min(kills, len(needed))):
        plot.site.arm(
            f"{workflow}.{name}.{chance.choice(('before', 'during', 'during', 'after'))}", signal.SIGKILL
        )
    run, deaths = plot.site.see_through(
        plot.api, plot.api.start(workflow, from_plan=plan["id"]), seconds=2400
    )
    for wire in (plot.site.folder / "wires").iterdir():
        wire.unlink()
    assert deaths
    assert set(changed_steps(run)) <= {one["name"] for one in plan["steps"] if one["verdict"] == "needed"}
    print(f"{workflow}: {deaths} kills")
    return plan
