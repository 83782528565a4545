"""A lab cluster and an embedded Nodeyard that has adopted it."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from tests import lab as lab_package
from tests.lab import Cluster, Host, Lab
from tests.support import witness
from tests.support.api import FINISHED, Api
from tests.support.installation import Installation
from tests.support.writer import Writer
from tests.support.yard import Yard

SETTLE_SECONDS = 3  # after a boot, or the removal of hosts


@dataclass
class Stage:
    folder: Path
    lab: Lab
    cluster: Cluster
    yard: Yard
    api: Api

    @contextmanager
    def hosts(self, count: int) -> Iterator[list[Host]]:
        """New ones, with kubeadm and containerd, that Nodeyard has in its inventory."""
        with self.yard:
            hosts = [self.yard.host() for _ in range(count)]
            time.sleep(SETTLE_SECONDS)
            yield hosts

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

    def until_ready(self, hosts: list[Host], begin: Callable[[], object]) -> float:
        """Seconds from `begin`, which must not block, until the API server calls each Ready."""
        client = Writer.of(self.cluster.control_plane, self.cluster.endpoint).client()
        _, listing = client.ask("GET", "/api/v1/nodes?limit=1")
        since = json.loads(listing)["metadata"]["resourceVersion"]
        client.sock.settimeout(600)
        client.request("GET", f"/api/v1/nodes?watch=true&resourceVersion={since}")
        events, waiting = client.getresponse(), {host.name for host in hosts}
        began = time.perf_counter()
        begin()
        while waiting:
            if witness.is_ready(node := json.loads(events.readline())["object"]):
                waiting.discard(node["metadata"]["name"])
        seconds = time.perf_counter() - began
        client.close()
        return seconds

    def join(self, hosts: list[Host]) -> float:
        runs: list[int] = []
        seconds = self.until_ready(hosts, lambda: runs.append(self.start("join", hosts)))
        self.finish(runs[0])
        return seconds


@contextmanager
def stage(folder: Path) -> Iterator[Stage]:
    lab_package.build()
    with Lab() as lab, Installation(folder) as installation:
        installation.serve()
        yard = Yard(installation.api(), lab)
        yard.adopt(cluster := lab.cluster())
        yield Stage(folder, lab, cluster, yard, yard.api)
