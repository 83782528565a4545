import pytest

from tests.api.conftest import api  # noqa: F401
from tests.faults.site import Site
from tests.hardware.rack import Rack
from tests.hardware.stack import Stack
from tests.hardware.stand_in import StandIn


@pytest.fixture
def stack(request, cluster, tmp_path):
    """Of the current dialect, unless the test's parameter says "old"."""
    return Stack(cluster, tmp_path, old=getattr(request, "param", "") == "old")


@pytest.fixture
def bare_rack(request, tmp_path, lab, cluster, mirror):
    settings = {"MIRROR_URL": mirror.url, "LEASE_SECONDS": 6} | getattr(request, "param", {})
    with Site(tmp_path, address=lab.gateway, **settings) as site:
        site.start()
        rack = Rack(site, lab, cluster)
        with rack.yard:
            yield rack


@pytest.fixture
def rack(bare_rack, stack, lab):
    with StandIn(stack, lab.gateway) as stand_in:
        bare_rack.use(stack, stand_in)
        yield bare_rack
