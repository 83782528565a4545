"""A real server whose mirror sends 1 KiB/s, or nothing."""

import signal

import pytest

from tests.lab import wait_until
from tests.support.installation import Installation
from tests.support.slow import SlowServer

SOONER_THAN_THE_MINIMUM_RATE = 20  # seconds


@pytest.mark.parametrize(
    "silent", [pytest.param(False, marks=pytest.mark.slow), True], ids=["slow", "silent"]
)
@pytest.mark.slow
def test_a_download_and_the_wait_for_it_end_on_a_cancel_and_on_sigterm(tmp_path, silent):
    with (
        SlowServer(silent=silent) as mirror,
        Installation(tmp_path, test_workflows=True, MIRROR_URL=mirror.url) as nodeyard,
    ):
        server, api = nodeyard.serve(), nodeyard.api()
        api.add("credentials", name="ops", username="ops", password="a password")
        for name in "abc":
            api.add("nodes", name=name, address="127.0.0.1", port=ord(name), credential="ops")
        first = api.start("download", "a")
        wait_until(lambda: mirror.downloads, "the download to begin")
        second, third = api.start("download", "b"), api.start("download", "c")

        api.until(second, lambda run: run["waiting_for"] == "another run's download of kubeadm v1.33.4")
        assert "Waiting for another run's download" in api.log(second, "fetch")
        api.steer(second, "cancel")
        api.finish(second, "cancelled", seconds=SOONER_THAN_THE_MINIMUM_RATE)
        assert "/kubeadm is at 0 KiB" + ("" if silent else " of 3.0 MiB") in api.log(first, "fetch")
        api.steer(first, "cancel")
        api.finish(first, "cancelled", seconds=SOONER_THAN_THE_MINIMUM_RATE)

        wait_until(lambda: mirror.downloads == 2, "the third run to take the download over")
        assert api.get(f"runs/{third}/")["waiting_for"] is None
        server.send_signal(signal.SIGTERM)
        assert server.wait(SOONER_THAN_THE_MINIMUM_RATE) == 0
        nodeyard.serve("--no-worker")
        assert api.get(f"runs/{third}/")["state"] == "queued"
        assert "Traceback" not in nodeyard.output
