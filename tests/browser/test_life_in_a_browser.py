"""A node's whole life, on a fresh installation, with only the pages and the link that `serve` prints."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.visitor import Visitor
from tests.support import witness

LOG_WHILE_RUNNING = "body:has(h1 .state:is(.running, .waiting)) #step-kubeadm-join .log"


@pytest.fixture
def host(lab, cluster):
    host = lab.host()
    yield host
    host.remove()
    cluster.kubectl("delete", "pods", f"--field-selector=spec.nodeName={host.name}", "--force")
    cluster.kubectl("delete", "node", host.name, "--ignore-not-found")


def add_node(visitor, stage, host):
    visitor.follow(stage)
    visitor.fill({"Name": host.name, "Address": host.address})
    visitor.press("Save")


def plan(visitor):
    visitor.press("Make the plan")
    visitor.watch_to_the_end()
    return visitor.page.locator("main").inner_text()


def carry_out(visitor, workflow, host):
    """From the node's own page. Returns the plan as it was shown."""
    visitor.follow(host.name)
    visitor.follow(workflow.capitalize())
    shown = plan(visitor)
    if workflow == "reset":
        visitor.fill({f"Type {host.name} to confirm": host.name})
    visitor.press(f"Start {workflow}")
    visitor.watch_to_the_end()
    return shown


def adopt(visitor, lab, cluster):
    visitor.follow("Add a credential")
    visitor.fill({"Name": "lab", "Username": lab.username, "Private key": lab.private_key})
    visitor.press("Save")
    add_node(visitor, "Add a control-plane node", cluster.control_plane)
    visitor.follow("Adopt its cluster")
    assert cluster.endpoint in plan(visitor)
    visitor.press("Start adopt")
    visitor.watch_to_the_end()

    visitor.follow("kubernetes")
    expect(visitor.page.locator("main")).to_contain_text(re.compile(r"CA hash\s*sha256:[0-9a-f]{64}"))
    visitor.follow("Edit")
    visitor.unfold("OpenYurt")
    visitor.fill({"YurtHub args": "enable-dummy-if=false"})  # the lab's kernel has no dummy interfaces
    visitor.press("Save")


@pytest.mark.timeout(1200)
@pytest.mark.slow
def test_join_convert_revert_reset_and_join_again(installation, lab, cluster, host, chromium):
    installation.serve()
    visitor = Visitor(chromium, installation.url)
    page, tokens = visitor.page, witness.tokens(cluster)
    visitor.sign_in(re.search(r"/sign-in/\S+", installation.output)[0])
    adopt(visitor, lab, cluster)

    visitor.follow("Overview")
    add_node(visitor, "Add a host", host)
    visitor.follow("Join it")
    assert "JoinConfiguration" in plan(visitor)
    assert not host.exists("/etc/kubernetes")
    visitor.press("Start join")
    expect(page.locator(LOG_WHILE_RUNNING)).to_contain_text("[preflight]", timeout=120_000)
    visitor.watch_to_the_end()
    witness.assert_plain_node(cluster, host)
    plain_pod, flags = witness.start_pod(cluster, host, "plain"), host.read(witness.FLAGS)

    carry_out(visitor, "convert", host)
    witness.assert_openyurt_node(cluster, host)
    edge_pod = witness.start_pod(cluster, host, "edge")

    assert edge_pod in carry_out(visitor, "revert", host)
    witness.assert_plain_node(cluster, host)
    assert host.read(witness.FLAGS) == flags

    shown = carry_out(visitor, "reset", host)
    assert plain_pod in shown
    assert "irreversible" in shown
    witness.assert_has_left(cluster, host)

    carry_out(visitor, "join", host)
    witness.assert_plain_node(cluster, host)
    witness.start_pod(cluster, host, "again")
    assert witness.tokens(cluster) == tokens

    visitor.follow("Audit")
    visitor.fill({"Action": "run.start", "Target": host.name})
    visitor.press("Filter")
    rows = [row.locator("td:not(.pick)").all_inner_texts() for row in page.locator("tbody tr").all()]
    assert [row[4].split()[-2] for row in reversed(rows)] == ["join", "convert", "revert", "reset", "join"]
    assert {(row[1], row[2]) for row in rows} == {("admin", "127.0.0.1")}

    for path in ("/", "/audit/", "/credentials/lab/", "/credentials/lab/edit/", "/clusters/kubernetes/edit/"):
        visitor.go(path)
    everything = "".join(visitor.seen)
    assert "This node has joined the cluster" in everything
    assert not witness.SECRET.search(everything)
    assert lab.private_key.splitlines()[4] not in everything
    assert visitor.complaints == []
