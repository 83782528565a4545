"""The commands that do what the pages' forms and buttons do."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane import cli
from controlplane.client import editing, operations, runs
from controlplane.client.commands import HANDLERS
from nodes.models import Cluster, Credential, Node
from nodes.ssh_keys import fingerprint
from provisioning.webhooks.models import Notification, Subscription
from tests.api.client import LocalApi, key_pair
from tests.client.shell import NODEYARD


def test_a_node_is_added_edited_and_deleted(nodeyard):
    nodeyard("add node db1 --address 192.0.2.9 --credential ops --cluster prod --labels a=1 --labels b=2")
    nodeyard("edit node db1 --labels a- --labels c=x --taints db:NoSchedule --node_ip 192.0.2.10")
    node = Node.objects.get(name="db1")
    assert (node.labels, node.taints, node.node_ip) == ({"b": "2", "c": "x"}, ["db:NoSchedule"], "192.0.2.10")
    assert re.search(r"labels +b=2\n +c=x\n", nodeyard("show node db1"))

    nodeyard(["edit", "node", "db1", "--taints", "", "--cluster", ""])
    node.refresh_from_db()
    assert (node.taints, node.cluster) == ([], None)
    assert nodeyard("edit node db1 --port 0", 2).startswith("--port: ")
    assert "in use by" in nodeyard("delete credential ops", 2)
    nodeyard("delete node db1")
    assert not Node.objects.filter(name="db1").exists()


def test_secrets_come_only_from_files(nodeyard, tmp_path):
    (password := tmp_path / "password").write_bytes(b"\xef\xbb\xbf two words \r\n")
    private, public = key_pair()
    (key := tmp_path / "key").write_text(private)
    assert "unrecognized arguments" in nodeyard("add credential new --username root --password hush", 2)
    nodeyard(f"add credential new --username root --password-file {password}")
    assert fingerprint(public) in nodeyard(f"set-key new {key}")
    stored = Credential.objects.get(name="new")
    assert (stored.password, stored.public_key) == (" two words ", public)


def test_a_host_key_is_accepted_by_its_fingerprint(nodeyard):
    offered = key_pair()[1]
    Node.objects.filter(name="web1").update(offered_host_key=offered)
    assert "does not match" in nodeyard(f"accept-host-key node web1 {fingerprint(key_pair()[1])}", 2)
    nodeyard(f"accept-host-key node web1 {fingerprint(offered)}")
    assert Node.objects.get(name="web1").host_key == offered


def test_a_subscription_is_added_tested_and_given_a_new_secret(nodeyard, tmp_path):
    (url := tmp_path / "url").write_text("http://127.0.0.1:1/hook\n")
    added = nodeyard(f"add subscription chat --url-file {url} --allow-local --events run.failed")
    assert Subscription.objects.get().secret in added
    assert (rotated := nodeyard("rotate-secret subscription chat")) != added
    assert Subscription.objects.get().secret in rotated
    nodeyard("send-test chat")
    assert re.search(rf"{Notification.objects.get().pk} +chat +\w", nodeyard("list notifications"))


def test_show_prints_no_wall_of_text(nodeyard):
    Cluster.objects.update(pools=[{"name": "north", "mode": "edge"}, {"name": "south", "mode": "edge"}])
    said = nodeyard("show cluster prod")
    assert "pools\n  " in said
    assert "BEGIN CERTIFICATE" not in said
    assert json.loads(nodeyard("show cluster prod --json"))["pools"][1]["name"] == "south"


def test_every_write_of_the_api_has_a_command(db):
    by_id = {f"POST runs/{verb}" for verb in runs.ACTIONS}
    covered = {
        *(f"{method} {kind}" for kind in editing.EDITABLE for method in ("POST", "PATCH")),
        *(f"DELETE {kind}" for kind in editing.DELETABLE),
        *(f"POST {kind}/{one.route}" for one in operations.OPERATIONS.values() for kind in one.kinds),
        *(f"POST {kind}/accept-host-key" for kind in ("nodes", "jump-hosts")),
        *("POST runs", "POST imports", "POST applies", "POST hardware/accept", "POST triggers/tokens"),
    }
    paths = LocalApi.as_new_user("alice", "admin").get("schema/")["paths"]
    writes = {
        f"{method.upper()} {re.sub(r'/{.*}', '', path).removeprefix('/api/v1/').rstrip('/')}"
        for path, methods in paths.items()
        for method in methods
        if method != "get" and path.startswith("/api/")
    }
    assert writes == covered | by_id
    assert HANDLERS.keys() == cli.CLIENT_COMMANDS.keys()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("nodeyard rol", ["rollback"]),
        ("nodeyard edit j", ["jump-hosts"]),
        ("nodeyard run convert web1 --hub-", ["--hub-clients", "--hub-form", "--hub-identity"]),
        ("nodeyard show node ''", ["web1", "web2"]),
    ],
)
def test_bash_completes(nodeyard, typed, offered):
    script = f"""
        nodeyard() {{ {" ".join(NODEYARD)} "$@"; }}
        source <(nodeyard completion bash)
        COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _nodeyard; echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(
        ["bash", "-c", script], env=nodeyard.environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == offered


def test_the_version():
    said = subprocess.check_output([Path(sys.executable).with_name("nodeyard"), "--version"], text=True)
    assert re.fullmatch(r"nodeyard \d+\.\d+\.\d+\n", said)
