"""What the server's processes must get right when they start."""

import pytest

from tests.lab import wait_until
from tests.operations.helpers import KEY, add_nodes
from tests.support.receiver import Receiver


@pytest.mark.slow
def test_no_process_imports_the_views_inside_a_transaction(install, postgres, redis):
    """On a busy machine PostgreSQL would end that transaction. Here tests.support.watched_urls does."""
    stores = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url, "ENCRYPTION_KEYS": KEY}
    nodeyard = install(test_workflows=True, **stores)
    nodeyard.serve("--no-worker")
    assert "/sign-in/" in nodeyard.output
    assert "/sign-in/" in nodeyard.command("sign-in-link", "admin").stdout

    nodeyard.spawn("worker")
    with Receiver() as target:
        add_nodes(api := nodeyard.api(), "a")
        api.add("subscriptions", name="ops", url=target.url, allow_local=True)
        api.run("download", "a", state="failed")
        wait_until(lambda: target.requests, "the notification, which links to a page")
    assert "Traceback" not in nodeyard.output
