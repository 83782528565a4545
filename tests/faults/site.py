"""A Nodeyard whose processes are there to be killed. Every message in it is delivered twice."""

import time
from contextlib import suppress
from signal import SIGKILL

import requests

from tests.support.api import FINISHED
from tests.support.installation import Installation

GATE = """#!/bin/sh
# kubeadm, held at a gate before a join or a reset, and counting those that get through.
case $1 in join | reset)
    line=0
    until [ -e /var/tmp/gate-$1 ]; do echo "line $((line += 1))"; sleep 0.1; done
    echo "$1" >>/var/tmp/ran
esac
exec /usr/bin/kubeadm "$@"
"""


class Site(Installation):
    def __init__(self, folder, **settings):
        for name in ("wires", "printed"):
            (folder / name).mkdir(parents=True)
        super().__init__(folder, test_workflows=True, TEST_TRIPWIRES=folder, **settings)
        self.is_embedded = "DATABASE_URL" not in settings
        self.workers = []

    def start(self, workers=2):
        if self.is_embedded:
            self.serve()
        else:
            self.serve("--no-worker")
            self.workers = [self.add_worker() for _ in range(workers)]

    def add_worker(self):
        """With a data folder of its own, as on another machine."""
        return self.spawn("worker", HOME=self.folder / f"worker-home-{len(self.processes)}")

    def arm(self, point, signal):
        (self.folder / "wires" / point).write_text(str(int(signal)))

    @property
    def armed(self):
        return sorted(wire.name for wire in (self.folder / "wires").iterdir())

    def printed(self, run_id):
        return {copy.suffix[1:]: copy.read_text() for copy in (self.folder / "printed").glob(f"{run_id}.*")}

    def revive(self):
        """Start again whatever has died, as systemd would, and say how many processes that was."""
        if self.is_embedded:
            return self._revive_server()
        dead = [worker for worker in self.workers if worker.poll() is not None]
        self.workers = [self.add_worker() if worker in dead else worker for worker in self.workers]
        return len(dead)

    def _revive_server(self):
        if self.server.poll() is None:
            return 0
        try:
            self.serve()
        except AssertionError:
            if self.server.returncode != -SIGKILL:
                raise
            return 1 + self._revive_server()  # it reached the next kill point before it answered
        return 1

    def see_through(self, api, run_id, seconds=900):
        """Revive processes until the run has ended. Returns the run and the number of deaths."""
        deaths, deadline = 0, time.monotonic() + seconds
        while time.monotonic() < deadline:
            deaths += self.revive()
            with suppress(requests.RequestException):
                if api.get(f"runs/{run_id}/")["state"] in FINISHED:
                    break
            time.sleep(0.3)
        return api.finish(run_id, seconds=1), deaths + self.revive()


class Gate:
    """Holds the host's kubeadm, printing numbered lines, until the test lets it go on."""

    def __init__(self, host):
        self.host = host
        host.write("/usr/local/bin/kubeadm", GATE, 0o755)

    def reach(self, api, run_id, step="kubeadm-join"):
        api.until(run_id, lambda _: "line 3\n" in api.log(run_id, step))

    def open(self, verb="join"):
        self.host.write(f"/var/tmp/gate-{verb}", "")

    @property
    def ran(self):
        return self.host.sh("cat /var/tmp/ran 2>/dev/null || true").split()

    @property
    def is_holding(self):
        return bool(self.host.sh("pgrep -f 'sh /usr/local/bin/kubead[m]' || true"))


def assert_no_gap_and_no_repeat(log):
    numbers = [int(line[5:]) for line in log.splitlines() if line.startswith("line ")]
    assert numbers == list(range(1, max(len(numbers), 3) + 1))
