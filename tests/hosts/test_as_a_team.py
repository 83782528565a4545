"""An imported inventory, the command line, a credential's limits and an approval, on real hosts."""

import pytest

from tests.client.shell import Shell
from tests.support import witness
from tests.support.runs import refused

pytestmark = pytest.mark.slow


def test_import_adopt_join_and_an_approved_reset_from_the_command_line(
    installation, lab, cluster, tmp_path, request
):
    installation.serve()
    api, entry, host = installation.api(), cluster.control_plane, lab.host()
    request.addfinalizer(host.remove)
    api.add("credentials", name="lab", username=lab.username, private_key=lab.private_key)
    admin = Shell(installation.url, api.token)
    (file := tmp_path / "hosts.ini").write_text(
        f"[kube_control_plane]\n{entry.address}\n[kube_node]\n{host.name} ansible_host={host.address}\n"
    )

    admin(f"import {file} --cluster prod")
    admin(f"run adopt {entry.address}")
    assert "0 new, 0 changed" in admin(f"import {file} --cluster prod")
    assert api.get(f"nodes/{entry.address}/")["kubernetes_name"] == entry.name
    api.add("users", name="olga", role="none", grants={"prod": "operator"})
    api.change("clusters", "prod", requires_approval=True)
    olga = Shell(installation.url, installation.api("olga").token)

    assert "JoinConfiguration" in olga(f"run join {host.name} --cluster prod --plan")
    assert not host.exists("/etc/kubernetes")
    assert "changed    Join the cluster" in olga(f"run join {host.name} --cluster prod")
    witness.assert_plain_node(cluster, host)

    assert "second person" in olga(f"run reset {host.name}", 2)
    plan = olga(f"run reset {host.name} --plan").split()[1].rstrip(":")
    admin(f"approve {plan}")
    olga(f"run --from-plan {plan}")
    witness.assert_has_left(cluster, host)


@pytest.mark.parametrize("limit", ["networks", "clusters"])
def test_a_limit_that_comes_later_keeps_the_credential_from_the_host(yard, lab, limit):
    name = f"limited-{limit}"
    yard.api.add("clusters", name=name)
    yard.api.add("credentials", name=name, username=lab.username, private_key=lab.private_key)
    host = yard.host({"credential": name})
    yard.api.change("credentials", name, **{limit: ["127.0.0.0/8" if limit == "networks" else name]})

    assert "is limited to" in refused(yard, host)["error"]
    assert "Accepted" not in host.sh("journalctl --no-pager")
    yard.api.change("credentials", name, **{limit: []})
    yard.api.run("probe", host.name)
    assert "Accepted" in host.sh("journalctl --no-pager")
