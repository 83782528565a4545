"""What the server's processes must get right when they start."""

import socket

import pytest

from controlplane.served_address import url_of_socket
from tests.lab import wait_until
from tests.operations.helpers import FAR_OFF, KEY, add_nodes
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


@pytest.mark.slow
def test_without_nodeyard_url_every_link_names_the_address_that_is_served(install):
    nodeyard = install(URL="")
    nodeyard.serve()
    assert f"{nodeyard.url}/sign-in/" in nodeyard.output
    assert nodeyard.command("sign-in-link", "admin").stdout.startswith(f"{nodeyard.url}/sign-in/")

    add_nodes(api := nodeyard.api(), "a")
    fields = {
        "workflow": "probe",
        "credential": api.get("nodes/a/")["credential"],
        "networks": ["127.5.0.0/24"],
    }
    assert api.add("triggers", name="racks", format="json", **fields)["url"] == f"{nodeyard.url}/hooks/racks/"
    assert api.add("triggers/racks/tokens")["url"].startswith(f"{nodeyard.url}/call/")
    with Receiver() as target:
        secret = api.add("subscriptions", name="ops", url=target.url, allow_local=True)["secret"]
        api.steer(run := api.start("probe", "a", start_at=FAR_OFF), "cancel")
        wait_until(lambda: target.requests, "the notification")
        assert target.messages(secret)[0]["data"]["url"] == f"{nodeyard.url}/runs/{run}/"


def test_a_socket_on_every_address_is_named_after_the_machine():
    assert url_of_socket("0.0.0.0", 80) == url_of_socket("::", 80) == f"http://{socket.gethostname()}:80"
    assert url_of_socket("::1", 8001) == "http://[::1]:8001"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "nodeyard.invalid"),
        ("WORKER_THREADS", "0"),
        ("LOG_DAYS", "-1"),
        ("LEASE_SECONDS", "15s"),
        ("HTTPS_ONLY", "flase"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(install, name, value):
    (line,) = install(**{name: value}).command("token", "admin", check=False).stderr.splitlines()
    assert line.startswith(f"NODEYARD_{name} is ")
