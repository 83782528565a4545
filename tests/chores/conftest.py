import pytest

from tests.api.conftest import api, fleet, prod, racks  # noqa: F401
from tests.faults.conftest import open_site  # noqa: F401
from tests.hardware.conftest import bare_rack, rack, stack  # noqa: F401
from tests.lab.repository import Repository


@pytest.fixture
def repository(lab, tmp_path):
    with Repository(tmp_path / "repository") as repository:
        yield repository
