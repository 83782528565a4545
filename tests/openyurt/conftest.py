import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.lab import STAND_IN, Mirror, yurt_manager
from tests.openyurt.site import Site
from tests.support.installation import Installation
from tests.support.yard import Yard

REAL = os.environ.get("NODEYARD_TEST_OPENYURT")


def pytest_generate_tests(metafunc):
    """Each test runs on both releases, as the stand-in and as the real programs, unless it is marked."""
    if "release" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("releases")
        every = [f"{kind}-{tag}" for kind in ("stand-in", "real") for tag in ("v1.7.0", "v1.6.1")]
        is_missing = pytest.mark.skipif(not REAL, reason="NODEYARD_TEST_OPENYURT names no folder")
        chosen = [
            pytest.param(name, marks=[pytest.mark.slow, *[is_missing] * name.startswith("real")])
            for name in every
            if not marker or any(part in name for part in marker.args)
        ]
        metafunc.parametrize("release", chosen, indirect=True)


@pytest.fixture
def release(request):
    return request.param


@pytest.fixture(scope="package")
def sites(lab, tmp_path_factory, request):
    """Gives the site of a release. Only one lives at a time, since a real one has a cluster of its own."""
    current, stack = {}, ExitStack()

    def open_site(name):
        kind, _, tag = name.rpartition("-")
        folder = Path(REAL, tag) if kind == "real" else None
        cluster = lab.cluster() if folder else request.getfixturevalue("cluster")
        if folder:
            stack.callback(cluster.control_plane.remove)
            yurt_manager.install(cluster, folder)
        mirror, program = stack.enter_context(Mirror()), folder / "yurthub" if folder else STAND_IN
        mirror.add_yurthub("v1.7.0", program if tag == "v1.7.0" else STAND_IN)
        installation = stack.enter_context(Installation(tmp_path_factory.mktemp(name), MIRROR_URL=mirror.url))
        installation.serve()
        yard = Yard(installation.api(), lab)
        yard.adopt(cluster)
        yard.api.change("clusters", "lab", yurthub_version=tag)
        return Site(yard, tag, program)

    def site_of(name):
        if name not in current:
            stack.close()
            current.clear()
            current[name] = open_site(name)
        return current[name]

    with stack:
        yield site_of


@pytest.fixture
def site(sites, release):
    site = sites(release)
    with site.yard:
        yield site


def pytest_collection_modifyitems(items):
    """A release's tests follow each other."""
    places = [place for place, item in enumerate(items) if "release" in item.fixturenames]
    ordered = sorted((items[place] for place in places), key=lambda item: item.callspec.params["release"])
    for place, item in zip(places, ordered, strict=True):
        items[place] = item
