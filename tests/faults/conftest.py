from contextlib import ExitStack

import pytest
from cryptography.fernet import Fernet

from tests.faults.site import Site
from tests.support.yard import Yard


@pytest.fixture
def open_site(tmp_path, lab, cluster, mirror, request):
    """Starts a Site, embedded or in production, and returns it with a Yard that has adopted the cluster."""
    with ExitStack() as stack:

        def open_one(mode, workers=2, **settings):
            if mode == "production":
                postgres, redis = map(request.getfixturevalue, ("postgres", "redis"))
                redis.flush()
                keys = {"ENCRYPTION_KEYS": Fernet.generate_key().decode(), "SECRET_KEY": "for this test"}
                settings |= {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url} | keys
            site = stack.enter_context(Site(tmp_path, MIRROR_URL=mirror.url, **settings))
            site.start(workers)
            yard = stack.enter_context(Yard(site.api(), lab))
            stack.callback(site.revive)
            yard.adopt(cluster)
            return site, yard

        yield open_one
