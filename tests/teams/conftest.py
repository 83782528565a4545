import pytest

from nodes.models import Cluster, Node
from tests.api.conftest import api, fleet, racks  # noqa: F401


@pytest.fixture
def two(fleet):  # noqa: F811
    """Node a in the cluster east, b in west, and c in none."""
    Cluster.objects.create(name="west", endpoint="127.0.0.1:2", version="v1.33.4")
    for node, cluster in (("a", "east"), ("b", "west")):
        Node.objects.filter(name=node).update(cluster=Cluster.objects.get(name=cluster))
    return fleet
