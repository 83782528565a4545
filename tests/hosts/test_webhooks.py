"""A machine announces itself with one line of curl, and a subscriber hears how that went."""

import shlex

import pytest

from tests.faults.site import Site
from tests.lab import wait_until
from tests.support import witness
from tests.support.api import step
from tests.support.receiver import Receiver
from tests.support.yard import Yard

CURL = r"""KEY=$(cat /etc/ssh/ssh_host_ed25519_key.pub)
curl -fsS "$URL" -H "Authorization: Bearer $SECRET" \
  -d "{\"name\": \"$(hostname)\", \"address\": \"$ADDRESS\", \"host_key\": \"$KEY\"}"
"""


@pytest.mark.slow
def test_a_call_before_sshd_is_up_ends_in_a_join(tmp_path, lab, cluster):
    with Site(tmp_path, address=lab.gateway) as site, Receiver() as target:
        site.start()
        with Yard(api := site.api(), lab) as yard:
            yard.adopt(cluster)
            secret = api.add("subscriptions", name="ops", url=target.url, allow_local=True)["secret"]
            bound = {
                "workflow": "join",
                "cluster": "lab",
                "credential": "lab",
                "networks": [f"{lab.gateway[:-3]}0/24"],
            }
            trigger, host = api.add("triggers", name="racks", format="json", **bound), yard.boot()
            values = {"SECRET": trigger["secret"], "URL": trigger["url"], "ADDRESS": host.address}
            host.sh(
                "systemctl stop ssh\n" + "".join(f"{k}={shlex.quote(v)}\n" for k, v in values.items()) + CURL
            )

            (delivery,) = api.get("deliveries/")["results"]
            api.until(delivery["run"], lambda run: step(run, "host-answers")["state"] == "waiting")
            host.sh("systemctl start ssh")
            api.finish(delivery["run"])
            assert witness.is_ready(cluster.get("node", host.name))
            assert [event["action"] for event in api.get("audit/?action=node.pin-host-key")["results"]] == [
                "node.pin-host-key"  # the control plane's: this host's key was known beforehand
            ]

            host.sh("kubeadm reset --force")
            api.run("probe", host.name)
            api.run("probe", host.name)
            wait_until(lambda: len(target.requests) == 4, "the notifications")
            types = [message["type"] for message in target.messages(secret)]
            assert types == ["run.finished", "drift.found", "run.finished", "run.finished"]
