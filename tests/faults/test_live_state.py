"""Live state against a real cluster, while its hosts, its etcd and Nodeyard's workers fail."""

import time

import pytest

from tests.lab import wait_until
from tests.support.receiver import Receiver


def becomes(api, name, **wanted):
    began = time.monotonic()
    node = wait_until(
        lambda: wanted.items() <= (node := api.get(f"nodes/{name}/")).items() and node, f"{name}: {wanted}"
    )
    print(f"{wanted} after {time.monotonic() - began:.0f} s")
    return node


def test_the_state_is_current_without_a_run_and_unknown_without_the_cluster(yard):
    api, cluster, plane = yard.api, yard.cluster, yard.cluster.control_plane
    last_run = api.get("runs/")["results"][0]["id"]
    version = cluster.get("node", plane.name)["status"]["nodeInfo"]["kubeletVersion"]
    cluster.kubectl("cordon", plane.name)
    try:
        becomes(api, plane.name, ready=True, cordoned=True, kubelet_version=version)
        with yard.without_ssh_to(plane):
            assert "over SSH" in becomes(api, plane.name, ready=None, cordoned=None)["ready_error"]
    finally:
        cluster.kubectl("uncordon", plane.name)
    becomes(api, plane.name, ready=True, cordoned=False, ready_error="")
    assert api.get("runs/")["results"][0]["id"] == last_run


@pytest.mark.slow
def test_a_silent_pool_is_one_event_although_the_watching_worker_dies(open_site):
    site, yard = open_site("production")
    api = yard.api
    hosts = [yard.joined(mode="edge", pool="shop") for _ in range(2)]
    with Receiver() as target:
        events = ["node.down", "node.up", "pool.down", "pool.up"]
        secret = api.add("subscriptions", name="ops", url=target.url, allow_local=True, events=events)[
            "secret"
        ]
        for host in hosts:
            host.power_off()
        wait_until(lambda: target.requests, "the pool's outage to be announced", 180)

        for worker in site.workers:
            worker.kill()
            worker.wait()
        assert "No worker" in becomes(api, hosts[0].name, ready=None)["ready_error"]
        site.revive()
        assert "stopped posting" in becomes(api, hosts[0].name, ready=False)["ready_message"]

        for host in hosts:
            host.power_on()
        wait_until(lambda: target.requests[1:], "the pool's return to be announced", 180)
        assert [
            (one["type"], one["data"]["pool"], one["data"]["count"]) for one in target.messages(secret)
        ] == [
            ("pool.down", "shop", 2),
            ("pool.up", "shop", 2),
        ]


@pytest.mark.slow
def test_an_api_server_that_has_lost_etcd_confirms_nothing(yard):
    plane = yard.cluster.control_plane
    becomes(yard.api, plane.name, ready=True, cordoned=False)
    etcd = plane.sh("pgrep -x etcd").strip()
    plane.sh(f"kill -STOP {etcd}")
    try:
        becomes(yard.api, plane.name, ready=None)
    finally:
        plane.sh(f"kill -CONT {etcd}")
    becomes(yard.api, plane.name, ready=True)
