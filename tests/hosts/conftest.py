import pytest


@pytest.fixture(scope="session")
def cloud_cluster(lab):
    """A second cluster: an external cloud provider that never acts, and nothing of OpenYurt."""
    return lab.cluster(cloud_provider="external")
