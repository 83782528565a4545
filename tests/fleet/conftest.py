import pytest

from tests.api.conftest import api, fleet, prod, racks  # noqa: F401
from tests.clusters.conftest import plot  # noqa: F401
from tests.fleet.world import World


@pytest.fixture
def world(monkeypatch):
    return World(monkeypatch)
