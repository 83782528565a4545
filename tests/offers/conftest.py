import pytest

from tests.api.conftest import api, fleet  # noqa: F401
from tests.chores.conftest import repository  # noqa: F401
from tests.clusters.conftest import plot  # noqa: F401
from tests.faults.site import Site
from tests.hardware.conftest import bare_rack, rack, stack  # noqa: F401

pytest.register_assert_rewrite(*(f"tests.offers.{name}" for name in ("journeys", "operator", "page", "tab")))


@pytest.fixture
def site(tmp_path, mirror):
    with Site(tmp_path, MIRROR_URL=mirror.url) as site:
        site.start()
        yield site
