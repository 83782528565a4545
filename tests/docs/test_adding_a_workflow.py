"""The examples of docs/adding-a-workflow.md do what that page says, on a lab host."""

import pytest

pytestmark = pytest.mark.slow


def test_the_example_workflow(hosts_only):
    api, host, request = hosts_only.api, hosts_only.host(), {"params": {"text": "Managed by Nodeyard"}}
    before = host.read("/etc/motd")

    plan = api.run("banner", host.name, plan=True, **request)
    assert "+Managed by Nodeyard" in plan["steps"][0]["diff"]
    assert host.read("/etc/motd") == before

    run = api.run("banner", host.name, **request)
    assert host.read("/etc/motd") == b"Managed by Nodeyard\n"
    assert not api.run("banner", host.name, **request)["changed"]

    api.roll_back(run["id"])
    assert host.read("/etc/motd") == before


def test_the_example_step(hosts_only):
    api, host, setting = hosts_only.api, hosts_only.host(), "cat /proc/sys/net/core/somaxconn"
    before = host.sh(setting)

    first, second = (api.run("backlog", host.name) for _ in range(2))
    assert (first["changed"], second["changed"], host.sh(setting)) == (True, False, "1234\n")

    api.roll_back(first["id"])
    assert host.sh(setting) == before != "1234\n"
