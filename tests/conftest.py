import pytest

from tests import lab as lab_package
from tests.lab import Lab, Mirror
from tests.support.installation import Installation
from tests.support.requirements import require
from tests.support.services import Postgres, Redis
from tests.support.yard import Yard

KUBERNETES = "1.33.4"


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "lab" in item.fixturenames:
            item.add_marker(pytest.mark.lab)
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.shared_cluster)
    yield
    # Lab tests go last, so that no idle cluster takes the processor from the other tests.
    items.sort(key=lambda item: "lab" in item.fixturenames)


@pytest.fixture(scope="session")
def postgres():
    require(Postgres.why_unavailable())
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    require(Redis.why_unavailable())
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def lab():
    require(lab_package.why_unavailable())
    lab_package.build()
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="session")
def cluster(lab):
    """One cluster for all tests, with OpenYurt's CRD and RBAC. Tests leave it as they found it."""
    cluster = lab.cluster()
    cluster.install_openyurt()
    return cluster


@pytest.fixture(scope="session")
def mirror(lab):
    with Mirror() as mirror:
        mirror.add_kubernetes(KUBERNETES)
        mirror.add_etcd()
        mirror.add_yurthub("v1.7.0")
        yield mirror


@pytest.fixture(scope="session")
def shared_installation(tmp_path_factory, mirror):
    with Installation(
        tmp_path_factory.mktemp("shared"), test_workflows=True, MIRROR_URL=mirror.url
    ) as installation:
        installation.serve()
        yield installation


@pytest.fixture(scope="session")
def shared_yard(shared_installation, lab):
    return Yard(shared_installation.api(), lab)


@pytest.fixture
def hosts_only(shared_yard):
    """A running Nodeyard that holds the lab's credential. The hosts that a test adds go with the test."""
    with shared_yard:
        yield shared_yard


@pytest.fixture
def yard(hosts_only, cluster):
    """The same, with the shared cluster adopted as `lab`."""
    hosts_only.adopt(cluster)
    return hosts_only


@pytest.fixture
def installation(tmp_path, mirror):
    """A Nodeyard for one test alone, not yet started."""
    with Installation(tmp_path, MIRROR_URL=mirror.url) as installation:
        yield installation
