import pytest

from nodes.models import Cluster

pytest.register_assert_rewrite("tests.api.client")

from tests.api import tinkerbell  # noqa: E402
from tests.api.client import LocalApi  # noqa: E402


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
def racks(fleet, settings):
    """The same, with a stack named dc, and free machines m1, m2 and m3 in it."""
    settings.NODEYARD_URL = "https://nodeyard.invalid"
    tinkerbell.fill(fleet)
    return fleet
