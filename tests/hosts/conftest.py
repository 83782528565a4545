import pytest


@pytest.fixture(scope="module")
def cloud_cluster(lab):
    """A second cluster: an external cloud provider that never acts, and nothing of OpenYurt."""
    cluster = lab.cluster(cloud_provider="external")
    yield cluster
    cluster.control_plane.remove()
