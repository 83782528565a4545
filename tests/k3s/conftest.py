import os
from pathlib import Path

import pytest

from tests.lab import STAND_IN, Mirror
from tests.lab.k3s import K3S_STAND_IN, K3S_VERSION, k3s_cluster
from tests.support.installation import Installation
from tests.support.yard import Yard


@pytest.fixture(scope="module")
def k3s_yard(lab, tmp_path_factory):
    with (
        Mirror() as mirror,
        Installation(
            tmp_path_factory.mktemp("k3s"), MIRROR_URL=mirror.url, SNAPSHOT_SCHEDULE="0 0 29 2 *"
        ) as installation,
    ):
        mirror.add_k3s(K3S_VERSION, K3S_STAND_IN.read_bytes())
        mirror.add_yurthub("v1.7.0", Path(os.environ.get("NODEYARD_TEST_YURTHUB", STAND_IN)))
        installation.serve()
        yard, cluster = Yard(installation.api(), lab), k3s_cluster(lab)
        cluster.install_openyurt()
        yard.adopt(cluster)
        yield yard
        cluster.control_plane.remove()


@pytest.fixture
def yard(k3s_yard):
    with k3s_yard:
        yield k3s_yard
