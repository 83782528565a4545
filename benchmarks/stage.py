"""A lab cluster and an embedded Nodeyard that has adopted it."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from threading import Thread
from typing import Any

from tests import lab as lab_package
from tests.lab import PAUSE_IMAGE, Cluster, Host, Lab
from tests.support import witness
from tests.support.api import FINISHED, Api
from tests.support.installation import Installation
from tests.support.writer import Writer
from tests.support.yard import Yard

SETTLE_SECONDS = 3  # after a boot, or the removal of hosts
PODS, TEST_POD = "/api/v1/namespaces/kube-system/pods", "nodeyard/test-pod"


@dataclass
class Stage:
    folder: Path
    lab: Lab
    cluster: Cluster
    yard: Yard
    api: Api

    @contextmanager
    def hosts(self, count: int, **options: Any) -> Iterator[list[Host]]:
        """New ones, with kubeadm and containerd, that Nodeyard has in its inventory."""
        with self.yard:
            hosts = [self.yard.host(**options) for _ in range(count)]
            time.sleep(SETTLE_SECONDS)
            yield hosts
        self.cluster.kubectl("delete", "pods", "--namespace=kube-system", f"--selector={TEST_POD}", "--force")

    def start(self, workflow: str, hosts: list[Host], **request: Any) -> int:
        at_once = {"parallelism": len(hosts)} if len(hosts) > 1 else {}
        return self.api.start(workflow, *(host.name for host in hosts), cluster="lab", **at_once, **request)

    def finish(self, run_id: int, state: str = "succeeded") -> float:
        """Its seconds by the server's own clock, so that asking seldom costs no precision."""
        self.api.until(run_id, lambda run: run["state"] in FINISHED, seconds=600, every=1)
        run = self.api.finish(run_id, state)
        return (
            datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["created_at"])
        ).total_seconds()

    def _watch(self, path: str) -> Iterator[dict[str, Any]]:
        """Start to watch a list now, and return the objects of its later events."""
        client = self._client()
        since = json.loads(client.ask("GET", f"{path}?limit=1")[1])["metadata"]["resourceVersion"]
        client.sock.settimeout(600)
        client.request("GET", f"{path}?watch=true&resourceVersion={since}")
        return (json.loads(line)["object"] for line in client.getresponse())

    def _client(self) -> Any:
        return Writer.of(self.cluster.control_plane, self.cluster.endpoint).client()

    def _start_pods(self, hosts: list[Host], nodes: Iterator[dict[str, Any]]) -> None:
        client, waiting = self._client(), {host.name for host in hosts}
        while waiting:
            if witness.is_ready(node := next(nodes)) and (name := node["metadata"]["name"]) in waiting:
                waiting.remove(name)
                container = {"name": "pause", "image": PAUSE_IMAGE}
                spec = {"nodeName": name, "containers": [container], "automountServiceAccountToken": False}
                pod = {"metadata": {"generateName": "rival-", "labels": {TEST_POD: "true"}}, "spec": spec}
                status, answer = client.ask("POST", PODS, json.dumps(pod), seconds=120)  # the machine is busy
                assert status == 201, answer

    def until_pods_run(self, hosts: list[Host], begin: Callable[[], object], *, starts_pods: bool) -> float:
        """Seconds from `begin`, which must not block, until each host has run a pod.

        Nodeyard starts its own test pods. For a rival, this starts a pod on each Node that becomes Ready.
        """
        pods, waiting = self._watch(PODS), {host.name for host in hosts}
        if starts_pods:
            Thread(target=self._start_pods, args=(hosts, self._watch("/api/v1/nodes")), daemon=True).start()
        began = time.perf_counter()
        begin()
        while waiting:
            if TEST_POD in (pod := next(pods))["metadata"].get("labels", {}) and witness.is_ready(pod):
                waiting.discard(pod["spec"]["nodeName"])
        return time.perf_counter() - began

    def join(self, hosts: list[Host]) -> float:
        runs: list[int] = []
        seconds = self.until_pods_run(
            hosts, lambda: runs.append(self.start("join", hosts)), starts_pods=False
        )
        self.finish(runs[0])
        return seconds


@contextmanager
def stage(folder: Path, **settings: Any) -> Iterator[Stage]:
    lab_package.build()
    with Lab() as lab, Installation(folder, **settings) as installation:
        installation.serve()
        yard = Yard(installation.api(), lab)
        yard.adopt(cluster := lab.cluster())
        yield Stage(folder, lab, cluster, yard, yard.api)
