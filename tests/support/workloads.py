"""A Deployment under a budget, and a watch on how many of its pods are ready."""

import json
import threading
import time

from tests.lab import PAUSE_IMAGE, wait_until
from tests.support.writer import Writer


def deploy(cluster, name, replicas, min_available, **spec):
    container = {"name": "main", "image": PAUSE_IMAGE, "imagePullPolicy": "Never"}
    selector = {"matchLabels": {"app": name}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}
    objects = [
        {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": name},
            "spec": {"selector": selector, **more},
        }
        for version, kind, more in (
            ("apps/v1", "Deployment", {"replicas": replicas, "template": template}),
            ("policy/v1", "PodDisruptionBudget", {"minAvailable": min_available}),
        )
    ]
    cluster.apply(*objects)
    wait_until(
        lambda: cluster.get("pdb", name)["status"].get("currentHealthy") == replicas, f"the pods of {name}"
    )
    return objects


def _containers_are_ready(pod):
    """Not the condition Ready. The lab's controller manager has no leader election, so it outlives an outage
    of the only API server, and may then take every node for dead for a moment.
    """
    conditions = pod["status"].get("conditions", [])
    return any((one["type"], one["status"]) == ("ContainersReady", "True") for one in conditions)


class ReadyPods:
    """`counts` has an entry for each answer of the API. `outages` has the pods whenever none was ready."""

    def __init__(self, cluster, app):
        self._client = Writer.of(cluster.control_plane, cluster.endpoint).client()
        self._path = f"/api/v1/namespaces/default/pods?labelSelector=app%3D{app}"
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._count, daemon=True)
        self.counts, self.outages = [], {}

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _count(self):
        while not self._stop.wait(0.2):
            status, body = self._client.ask("GET", self._path)
            if status == 200:
                pods = [
                    pod for pod in json.loads(body)["items"] if "deletionTimestamp" not in pod["metadata"]
                ]
                self.counts.append(sum(map(_containers_are_ready, pods)))
                if not self.counts[-1]:
                    self.outages[time.strftime("%T")] = [
                        (p["spec"].get("nodeName"), p["status"]) for p in pods
                    ]
        self._client.close()
