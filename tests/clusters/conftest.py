import pytest

from tests.clusters.plot import Plot
from tests.faults.site import Site
from tests.lab import Lab


@pytest.fixture
def plot(tmp_path, lab, mirror):
    """A Nodeyard and a lab for one test alone, with no cluster yet."""
    with Site(tmp_path, MIRROR_URL=mirror.url, LEASE_SECONDS=6) as site, Lab() as own_lab:
        site.start()
        yield Plot(site, own_lab)
