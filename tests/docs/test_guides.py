"""The guides that need no host, against a real Nodeyard."""

import shutil

import pytest

from tests.docs.reader import follows

# Nothing connects to these hosts.
ON_LOOPBACK = {f"192.0.2.{number}": f"127.0.2.{number}" for number in (11, 21, 31)}


@follows("set-up", "import", "nodeyard-backup")
@pytest.mark.slow
def test_an_imported_inventory_survives_the_loss_of_the_server(reader_without_hosts):
    reader, api = reader_without_hosts, reader_without_hosts.api
    installation, credential = reader.installation, api.get("credentials/ops/")
    assert (credential["username"], credential["public_key"].split()[0]) == ("ops", "ssh-ed25519")

    with reader.open("import", ON_LOOPBACK) as guide:
        guide.run(until="2. Import the file")
        assert api.get("nodes/")["results"] == []
        guide.run()
    nodes = api.get("nodes/")["results"]
    assert [(node["name"], node["role"], node["port"]) for node in nodes] == [
        ("cp1", "control-plane", 22),
        ("shop1", "worker", 2222),
        ("worker1", "worker", 22),
    ]
    assert {(node["cluster"], node["credential"], node["state"]) for node in nodes} == {
        ("prod", "ops", "unknown")
    }

    with reader.open("nodeyard-backup") as guide:
        guide.run(until="3. Restore on a new server")
        installation.kill(installation.server)
        shutil.rmtree(reader.shell.folder / ".local")
        guide.run(until="Check the result")
        installation.serve()
        assert "shop1" in guide.run()
    assert (api.get("nodes/")["results"], api.get("credentials/ops/")) == (nodes, credential)
