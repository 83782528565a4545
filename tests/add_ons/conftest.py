import pytest

from tests.api.conftest import api, fleet, prod  # noqa: F401
from tests.clusters.conftest import plot  # noqa: F401
from tests.lab import Mirror


@pytest.fixture
def mirror(lab):
    """A test's own, since tests replace its charts."""
    with Mirror() as mirror:
        mirror.add_helm()
        mirror.add_yurthub("v1.7.0")
        yield mirror
