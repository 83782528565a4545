from types import SimpleNamespace

import pytest

from nodes.models import Cluster, Credential

pytest.register_assert_rewrite("tests.api.client")

from tests.api import tinkerbell  # noqa: E402
from tests.api.client import LocalApi  # noqa: E402
from tests.browser import etcd_samples  # noqa: E402


@pytest.fixture
def api(db):
    """An admin named alice, with a credential named ops."""
    api = LocalApi.as_new_user("alice", "admin")
    api.add("credentials", name="ops", username="ops", password="a password")
    return api


@pytest.fixture
def fleet(api):
    """The same, with an adopted cluster named east, and nodes a, b and c that are in none."""
    Cluster.objects.create(name="east", endpoint="127.0.0.1:1", version="v1.33.4")
    for name, rack in zip("abc", "112", strict=True):
        api.add_node(name, labels={"rack": rack})
    return api


@pytest.fixture
def prod(api):
    """The same, with prod: control planes cp1 to cp3 with our etcd, the worker w1, the edge node w2."""
    cluster = Cluster.objects.create(name="prod", endpoint="127.0.0.1:1", version="v1.32.3")
    route = {"address": "127.0.0.1", "port": 1, "credential": Credential.objects.get()}
    etcd_samples.topology(SimpleNamespace(cluster=cluster, route=route), "colocated")
    cluster.etcd_members.update(setup={"unit": "etcd-member.service"}, version="v3.5.16")
    for name, mode, pool in (("w1", "plain", ""), ("w2", "edge", "shop")):
        cluster.nodes.create(
            name=name, kubernetes_name=name, mode=mode, state=mode, pool=pool, ready=True, **route
        )
    return api


@pytest.fixture
def racks(fleet, settings):
    """The same, with a stack named dc, and free machines m1, m2 and m3 in it."""
    settings.NODEYARD_URL = "https://nodeyard.invalid"
    tinkerbell.fill(fleet)
    return fleet
