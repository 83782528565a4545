import json
import signal

import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import step

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def attach_a_volume(cluster, host, request):
    """Kubernetes asks for the attachment. The test plays the storage driver, and holds it."""
    size, name = {"storage": "1Gi"}, host.name
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    specs = {
        "PersistentVolume": shared
        | {"capacity": size, "csi": {"driver": "lab.invalid", "volumeHandle": name}},
        "PersistentVolumeClaim": shared | {"resources": {"requests": size}, "volumeName": name},
    }
    cluster.apply(
        *(
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": specs[kind]}
            for kind in specs
        )
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    container = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    cluster.apply(
        witness.workload("StatefulSet", name, host, volumes=volumes, container=container, tolerations=[])
    )
    request.addfinalizer(lambda: cluster.kubectl("delete", "statefulset,pvc,pv", name, "--wait=false"))
    (attachment,) = wait_until(lambda: cluster.get("volumeattachments")["items"], "the attachment")

    def hold(finalizers):
        patch = json.dumps({"metadata": {"finalizers": finalizers}})
        cluster.kubectl(
            "patch",
            "volumeattachment",
            attachment["metadata"]["name"],
            "--type=merge",
            "-p",
            patch,
            check=False,
        )

    hold(["lab.invalid/attacher"])
    attached = '{"status": {"attached": true}}'
    cluster.kubectl(
        "patch", "volumeattachment", attachment["metadata"]["name"], "--subresource=status", "-p", attached
    )
    request.addfinalizer(lambda: hold(None))
    return lambda: hold(None)


def test_a_node_is_taken_out_for_hardware_work_through_kills(open_site, cluster, request):
    site, yard = open_site("embedded", LEASE_SECONDS=4)
    api, host = yard.api, yard.joined()
    bare, detach = witness.start_pod(cluster, host, "bare"), attach_a_volume(cluster, host, request)

    def reason():
        return api.get(f"nodes/{host.name}/")["cordon_reason"]

    site.arm("cordon.cordon.after", signal.SIGKILL)
    assert site.see_through(api, api.start("cordon", host.name, params={"reason": "<b>fan</b>"}))[1] == 1
    assert (witness.is_cordoned(cluster, host), reason()) == (True, "<b>fan</b>")

    plan = api.run("drain", host.name, params={"reason": "disk"}, plan=True)
    assert f"Keep the pod default/{bare}" in step(plan, "drain")["diff"]
    run = api.start("drain", from_plan=plan["id"])
    api.until(run, lambda found: found["waiting_for"] == "the volumes to be detached")
    site.kill(site.server)
    site.revive()
    assert api.get(f"runs/{run}/")["state"] != "succeeded"
    detach()
    site.see_through(api, run)
    assert (cluster.get("volumeattachments")["items"], reason()) == ([], "disk")
    assert cluster.get("pod", bare)
    api.run("drain", host.name, params={"force": True})
    assert (cluster.get("pod", bare), reason()) == (None, "disk")

    cluster.kubectl("scale", "statefulset", host.name, "--replicas=0")
    cluster.kubectl("uncordon", host.name)
    cluster.kubectl("cordon", host.name)
    wait_until(lambda: not reason(), "the stale reason to go")

    host.power_off()
    site.arm("uncordon.uncordon.before", signal.SIGKILL)
    undone, _ = site.see_through(api, api.start("uncordon", host.name))
    assert not witness.is_cordoned(cluster, host)
    api.roll_back(undone["id"])
    assert witness.is_cordoned(cluster, host)
