"""What a watch stores and announces. The test plays the cluster; `tests/overview` has a real one."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from nodes.models import Cluster, Credential, Node
from provisioning.engine.models import Lock
from provisioning.live import expiry, leases, outages
from provisioning.live.models import Outage, Watch
from provisioning.live.sightings import Sightings
from provisioning.steps.base.observations import Readiness
from provisioning.webhooks.models import Notification

POOLS = {"w1": "", "w2": "", "shop1": "shop", "shop2": "shop", "shop3": "shop"}
LONG_AGO = "2020-01-01T00:00:00Z"


class Watched:
    def __init__(self, api):
        self.api = api
        self.cluster = Cluster.objects.create(name="prod", endpoint="127.0.0.1:1", ca_certificate="ca")
        self.sightings = Sightings(self.cluster.pk)
        route = {"address": "127.0.0.1", "port": 1, "credential": Credential.objects.get()}
        for name, pool in POOLS.items():
            mode = "edge" if pool else "plain"
            self.cluster.nodes.create(
                name=name, kubernetes_name=name, mode=mode, state=mode, pool=pool, **route
            )
        api.add("subscriptions", name="ops", url="http://127.0.0.1:1/", allow_local=True)
        self.report(*POOLS)

    def report(self, *names, message="", cordoned=False, heartbeat=LONG_AGO, deleted=False):
        """The cluster reports these Nodes, which are NotReady if there is a message."""
        status = "False" if message else "True"
        condition = {"type": "Ready", "status": status, "message": message, "lastHeartbeatTime": heartbeat}
        info = {"kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://2.1.4"}
        for name in names:
            node = {"metadata": {"name": name}, "spec": {"unschedulable": cordoned}}
            node["status"] = {"conditions": [condition], "nodeInfo": info}
            self.sightings.note(node, is_deleted=deleted)
        self.sightings.store(timezone.now())
        outages.follow(self.cluster.pk)

    def wait_out_the_hold(self):
        Outage.objects.update(began_at=F("began_at") - outages.HOLD, ended_at=F("ended_at") - outages.HOLD)
        self.report()

    def heard(self):
        found = Notification.objects.order_by("id").exclude(event__startswith="run.")
        events = [(one.event, one.data.get("node") or one.data["nodes"]) for one in found]
        found.delete()
        return events

    def listed(self, query):
        return [node["name"] for node in self.api.get(f"nodes/?{query}")["results"]]

    def lose_the_watch(self, **watch):
        leases.add_missing_watches()
        then = timezone.now() - timedelta(seconds=expiry.CURRENT_SECONDS + 1)
        Watch.objects.update(current_at=then, **watch)
        Node.objects.update(ready_at=then)
        expiry.expire_readings()


@pytest.fixture
def watched(api):
    return Watched(api)


def row(name):
    return Node.objects.get(name=name)


def test_lists_filter_by_what_the_cluster_reports(watched):
    watched.report("w1", message="No network.")
    watched.report("w2", cordoned=True)
    node = watched.api.get("nodes/w1/")
    assert (node["ready_message"], node["runtime_version"]) == ("No network.", "containerd://2.1.4")
    assert watched.listed("ready=false") == ["w1"]
    assert watched.listed("ready=true&cordoned=true") == ["w2"]
    assert sorted(watched.listed("kubelet_version=v1.34.3")) == sorted(POOLS)
    assert watched.listed("kubelet_version=v1.33.0") == watched.listed("ready=unknown") == []
    assert watched.api.request("GET", "nodes/?ready=maybe").status_code == 400


def test_a_node_is_announced_once_each_way_and_a_short_dip_never(watched):
    watched.report("w1", "w2", message="Silent.")
    watched.report("w2")
    assert watched.heard() == []
    watched.wait_out_the_hold()
    watched.report("w1", message="Still silent.")
    watched.wait_out_the_hold()
    assert watched.heard() == [("node.down", "w1")]
    watched.report("w1")
    watched.wait_out_the_hold()
    assert watched.heard() == [("node.up", "w1")]


def test_a_whole_pool_is_one_event_each_way(watched):
    shops = ["shop1", "shop2", "shop3"]
    for name in shops:
        watched.report(name, message="Silent.")
    watched.wait_out_the_hold()
    assert watched.heard() == [("pool.down", shops)]
    for name in shops:
        watched.report(name)
    watched.wait_out_the_hold()
    assert watched.heard() == [("pool.up", shops)]


def test_an_edge_node_without_a_pool_counts_towards_the_default_pool(watched):
    Node.objects.filter(name="w1").update(mode="edge")
    Node.objects.filter(name="w2").update(mode="edge", pool="default-edge")
    watched.report("w1", "w2", message="Silent.")
    watched.wait_out_the_hold()
    assert watched.heard() == [("pool.down", ["w1", "w2"])]


def test_a_node_that_stays_down_when_its_pool_returns_is_announced_alone(watched):
    watched.report("shop1", "shop2", "shop3", message="Silent.")
    watched.wait_out_the_hold()
    watched.report("shop1", "shop2")
    watched.wait_out_the_hold()
    assert watched.heard()[1:] == [("pool.up", ["shop1", "shop2"]), ("node.down", "shop3")]


def test_part_of_a_pool_is_announced_node_by_node(watched):
    watched.report("shop1", "shop2", message="Silent.")
    watched.wait_out_the_hold()
    assert watched.heard() == [("node.down", "shop1"), ("node.down", "shop2")]


def test_a_node_that_a_run_holds_is_shown_but_neither_announced_nor_dropped(watched):
    Lock.objects.create(key=f"node:{row('w1').pk}", run_id=watched.api.start("probe", "w2"))
    watched.report("w1", message="Rebooting.")
    watched.wait_out_the_hold()
    watched.report("w1", deleted=True)
    assert (row("w1").ready, watched.heard()) == (False, [])
    Lock.objects.all().delete()
    watched.wait_out_the_hold()
    assert (row("w1").is_member, watched.heard()) == (False, [])


def test_a_lost_watch_makes_everything_unknown_and_announces_nothing(watched):
    watched.report("w1", message="Silent.")
    watched.wait_out_the_hold()
    watched.heard()
    watched.lose_the_watch(problem="No route.", held_until=timezone.now() + timedelta(minutes=1))
    fields = ("ready", "ready_error", "cordoned", "kubelet_version")
    assert set(Node.objects.values_list(*fields)) == {(None, "No route.", None, "")}
    assert (len(watched.listed("ready=unknown")), row("w2").is_member) == (len(POOLS), True)
    watched.lose_the_watch(held_until=None)
    assert row("w2").ready_error == expiry.NO_WORKER
    watched.wait_out_the_hold()
    assert (row("w1").ready, row("w2").ready, watched.heard()) == (False, True, [])


def test_a_stopped_kubelet_stays_not_ready_until_the_cluster_hears_from_it(watched):
    Readiness(False, "Stopped.", kubelet_stopped=True).store(row("shop1").pk)
    watched.report("shop1", cordoned=True)
    assert (row("shop1").ready, row("shop1").ready_message, row("shop1").cordoned) == (
        False,
        "Stopped.",
        True,
    )
    watched.lose_the_watch()
    watched.report("shop1")
    assert row("shop1").ready is False
    watched.report("shop1", heartbeat="2020-01-01T00:05:00Z")
    assert (row("shop1").ready, row("shop1").kubelet_stopped) == (True, False)


def test_the_cause_that_a_check_found_stays_until_the_node_reports_another(watched):
    watched.report("w1", message="NetworkReady=false")
    Readiness(False, "No CNI configuration.").store(row("w1").pk)
    watched.report()
    assert row("w1").ready_message == "No CNI configuration."
    watched.report("w1", message="Silent.")
    assert row("w1").ready_message == "Silent."


def test_an_older_reading_does_not_replace_a_newer_one(watched):
    before = timezone.now()
    Readiness(False, "Seen by a run.").store(row("w1").pk)
    watched.sightings.store(before)
    assert row("w1").ready is False


def test_one_worker_holds_a_watch_until_its_lease_expires(watched):
    leases.add_missing_watches()
    assert [leases.claim(name) for name in "aba"] == [[watched.cluster.pk], [], [watched.cluster.pk]]
    Watch.objects.update(held_until=timezone.now() - timedelta(seconds=1))
    assert [leases.claim(name) for name in "ba"] == [[watched.cluster.pk], []]
