"""A cluster's etcd, and its kubeconfig."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from nodes.models import Cluster, EtcdCluster, Node
from tests.api.client import LocalApi, key_pair
from tests.unit.certificates import certificate, new_key

SERVERS = [{"node": "a", "endpoints": ["https://192.0.2.9:2379"], "members": ["1"], "error": ""}]
FINDINGS = [{"source": "layout", "text": "Look.", "seen_at": None}]
CA, ADMIN, KEY = certificate("ca", new_key()), certificate("admin", new_key()), key_pair()[0]


def add_etcd(cluster, *health):
    for n, healthy in enumerate(health, 1):
        cluster.etcd_members.create(member_id=f"{n:x}", healthy=healthy, node=Node.objects.first())
    cluster.etcd_members.create(member_id="ff", healthy=True, is_learner=True)
    EtcdCluster.objects.create(cluster=cluster, layout="external", api_servers=SERVERS, findings=FINDINGS)


@pytest.fixture
def adopted(fleet):
    Cluster.objects.update(ca_certificate=CA, admin_certificate=ADMIN + KEY)
    return fleet


def downloads(api):
    return api.get("audit/?action=cluster.download-kubeconfig")["results"]


def test_etcd_is_null_until_it_has_been_read(fleet):
    Cluster.objects.get().etcd_members.create(member_id="1f")
    cluster = fleet.get("clusters/east/")
    assert cluster["etcd"] is None
    (member,) = cluster["etcd_members"]
    assert (member["member_id"], member["node"], member["healthy"]) == ("1f", None, None)
    assert member.keys() >= {"version", "is_leader", "size", "alarms", "certificate_expires_at", "at_risk"}
    assert fleet.add("clusters", name="west")["etcd"] is None


@pytest.mark.parametrize(
    ("health", "healthy", "quorum", "has_quorum", "tolerated"),
    [
        ([True], 1, 1, True, 0),
        ([True] * 3, 3, 2, True, 1),
        ([True] * 4, 4, 3, True, 1),
        ([True, True, None], 2, 2, True, 0),
        ([True, False, None], 1, 2, None, None),
        ([False, False, None], 0, 2, False, 0),
        ([None] * 3, None, 2, None, None),
    ],
)
def test_quorum_counts_voters_and_no_learner(fleet, health, healthy, quorum, has_quorum, tolerated):
    add_etcd(Cluster.objects.get(), *health)
    assert fleet.get("clusters/east/")["etcd"] == {
        "layout": "external",
        "virtual_ip": "",
        "migrating_to": "",
        "voters": len(health),
        "healthy": healthy,
        "unknown": health.count(None),
        "quorum": quorum,
        "has_quorum": has_quorum,
        "failures_tolerated": tolerated,
        "api_servers": SERVERS,
        "findings": ["Look."],
        "seen_at": None,
        "health_at": None,
        "error": "",
    }


def test_the_list_takes_the_same_queries_however_long_it_is(fleet):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            fleet.get("clusters/")
        return len(captured)

    add_etcd(Cluster.objects.get(), True)
    few = queries()
    for n in range(5):
        add_etcd(Cluster.objects.create(name=f"with{n}"), True, True, False)
        Cluster.objects.create(name=f"without{n}")
    assert queries() == few


def test_retention_can_be_set_and_what_was_seen_cannot(fleet):
    changes = {"snapshots_kept": 3, "etcd": {"layout": "stacked"}, "virtual_ip": "192.0.2.1"}
    cluster = fleet.request("PATCH", "clusters/east/", changes).json()
    assert (cluster["snapshots_kept"], cluster["etcd"], cluster["virtual_ip"]) == (3, None, "")
    assert fleet.refused(400, "PATCH", "clusters/east/", {"snapshots_kept": 0})["field"] == "snapshots_kept"


def test_a_members_host_stays_in_its_cluster(fleet):
    cluster = Cluster.objects.get()
    Node.objects.filter(name="a").update(cluster=cluster, role="etcd")
    cluster.etcd_members.create(member_id="1f", node=Node.objects.get(name="a"))
    assert "etcd-remove" in fleet.refused(409, "PATCH", "nodes/a/", {"cluster": None})["remedy"]
    assert fleet.request("PATCH", "nodes/a/", {"port": 2222}).status_code == 200


@pytest.mark.parametrize("accept", ["*/*", "application/yaml", "application/json"])
def test_a_cluster_that_cannot_be_reached_issues_no_kubeconfig(adopted, accept):
    problem = adopted.refused(502, "GET", "clusters/east/kubeconfig/", headers={"Accept": accept})
    assert "did not issue a kubeconfig" in problem["detail"]
    assert downloads(adopted) == []


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_nobody_else_downloads_it(adopted, role):
    problem = LocalApi.as_new_user("someone", role).refused(403, "GET", "clusters/east/kubeconfig/")
    assert "admin role" in problem["detail"]
    adopted.refused(401, "GET", "clusters/east/kubeconfig/", headers={"Authorization": ""})
    assert adopted.request("HEAD", "clusters/east/kubeconfig/").status_code == 405
    assert downloads(adopted) == []


@pytest.mark.parametrize("lacking", [{"endpoint": ""}, {"ca_certificate": ""}, {"admin_certificate": ""}])
def test_a_cluster_without_one_says_how_to_get_it(adopted, lacking):
    Cluster.objects.update(**lacking)
    assert "adopt" in adopted.refused(409, "GET", "clusters/east/kubeconfig/")["remedy"]
    adopted.refused(404, "GET", "clusters/west/kubeconfig/")
    assert downloads(adopted) == []
