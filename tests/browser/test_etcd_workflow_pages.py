"""Starting and reading the workflows that build a cluster and change its etcd."""

import html
import re
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from provisioning.workflows import WORKFLOWS
from tests.browser import etcd_samples, samples

NEW = "/runs/new/?workflow="
MANIFESTS = "kind: ConfigMap\napiVersion: v1\nmetadata:\n  name: network\n"


def offered(client, path):
    """Each link to a start form, as its workflow and the values of its parameters."""
    links = re.findall(r'href="/runs/new/\?(workflow=[^"]+)"', client.get(path).text)
    queries = [dict(parse_qsl(html.unescape(link))) for link in links]
    for query in queries:
        fields = client.get("/runs/new/", query).context["form"].fields
        assert query.keys() - {"workflow"} <= fields.keys()
    return {" ".join(v for k, v in query.items() if k not in ("nodes", "cluster")) for query in queries}


def test_an_empty_cluster_can_be_created_or_adopted(signed_in, inventory):
    assert "Add a cluster first" in signed_in.get(f"{NEW}create-cluster").text
    samples.add(Cluster, "new")
    assert "Add a cluster first" not in signed_in.get(f"{NEW}create-cluster").text
    assert offered(signed_in, "/clusters/new/") == {"create-cluster", "adopt"}
    assert offered(signed_in, "/nodes/web1/") == {"join", "create-cluster", "probe"}


@pytest.mark.parametrize("layout", ["stacked", "external"])
def test_a_cluster_offers_what_fits_its_layout(signed_in, inventory, layout):
    member = etcd_samples.topology(inventory, layout, members=1)[0].member_id
    always = {"join", "join control-plane", "etcd-health", "etcd-snapshot", f"etcd-replace {member}"}
    own = {"reset control-plane"} if layout == "stacked" else {"etcd-add", f"etcd-remove {member}"}
    upkeep = {"check", "configure", "upgrade", "renew-certs", "reboot", "etcd-defrag", "etcd-migrate"}
    assert offered(signed_in, "/clusters/prod/") == always | own | upkeep | {
        "pools",
        "create-pool",
        "add-ons true",
        "patch",
    }


def test_a_host_is_offered_the_half_that_it_lacks(signed_in, inventory):
    etcd_samples.topology(inventory, "colocated", members=2)
    Node.objects.filter(name="cp1").update(role="etcd", state="bare", ready=None)
    assert "join control-plane" in offered(signed_in, "/nodes/cp1/")
    assert offered(signed_in, "/nodes/cp2/") & {"reset control-plane", "etcd-add"} == {"reset control-plane"}
    assert "etcd-add" in offered(signed_in, "/nodes/cp3/")


def test_a_form_asks_only_for_what_its_workflow_takes(signed_in, inventory):
    for name, workflow in WORKFLOWS.items():
        fields = signed_in.get(NEW + name).context["form"].fields
        assert ("nodes" in fields) == (workflow.targets.name not in ("none", "hardware", "file")), name
        assert ("hardware" in fields) == ("count" in fields) == (workflow.targets.name == "hardware"), name
        assert ("parallelism" in fields) == workflow.targets.makes_batches, name
        assert "defer_until" not in fields or workflow.targets.name == "each", name


def test_a_link_fills_in_anything_but_the_confirmation(signed_in, inventory):
    query = "&nodes=web1&cluster=prod&params.force=false&params.host_gone=true&params.confirm=web1&selector=a"
    form = signed_in.get(f"{NEW}reset{query}").context["form"]
    names = ("nodes", "cluster", "params.force", "params.host_gone", "params.confirm", "selector")
    assert [form[name].value() or None for name in names] == ["web1", "prod", None, True, None, None]
    page = signed_in.get(NEW + "join", {"workflow": "join", "params.pool": samples.HOSTILE}).text
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page


def test_a_member_is_chosen_from_those_of_the_cluster(signed_in, inventory):
    member = etcd_samples.topology(inventory, "external")[1].member_id
    samples.add(Cluster, "other")
    assert '<select name="params.member"' not in signed_in.get(f"{NEW}etcd-remove").text
    page = signed_in.get(f"{NEW}etcd-remove&nodes=cp1&params.member={member}").text
    assert f'<option value="{member}" selected>etcd2 ({member})</option>' in page
    refused = signed_in.post(f"{NEW}etcd-remove", {"cluster": "prod", "params.member": "gone"})
    assert "no etcd member 'gone'" in refused.context["form"].errors["params.member"][0]


def test_health_is_read_without_a_plan(signed_in, inventory):
    etcd_samples.topology(inventory, "stacked")
    assert "cluster" in signed_in.post(f"{NEW}etcd-health").context["form"].errors
    page = signed_in.post(f"{NEW}etcd-health", {"cluster": "prod"}, follow=True).text
    run = Run.objects.get()
    assert (run.plan, run.node) == (False, None)
    assert "etcd-health prod" in page


def test_a_restore_starts_at_its_snapshot_and_is_confirmed_by_typing(visitor, inventory):
    etcd_samples.topology(inventory, "external")
    for n in range(7):
        etcd_samples.snapshot(inventory.cluster, f"prod-{n}")
    visitor.go("/clusters/prod/")
    visitor.unfold("2 older")
    visitor.follow("Restore prod-1")
    expect(visitor.field("Confirm")).to_be_empty()
    visitor.fill({"Confirm": "prod"})
    visitor.press("Make the plan")
    plan = samples.end(Run.objects.get(), changed=True)
    assert (plan.cluster, plan.params["snapshot"]) == (inventory.cluster, "prod-1")
    visitor.follow("Plan again")
    expect(visitor.field("Snapshot")).to_have_value("prod-1")
    expect(visitor.field("Confirm")).to_be_empty()


def test_a_cluster_is_created_from_selected_nodes_and_planned_again(visitor, signed_in, inventory):
    samples.add(Cluster, "new")
    samples.add(Node, "web3", **inventory.route)
    page = visitor.page
    visitor.follow("Nodes")
    page.get_by_label("Select all nodes").check()
    visitor.press("Create cluster")
    expect(visitor.field("Cluster")).to_have_value("new")
    visitor.unfold("Network")
    visitor.field("Pod network").select_option("manifests")
    visitor.fill({"Endpoint": "192.0.2.100:6443", "Manifests": MANIFESTS})
    visitor.press("Make the plan")
    plan = samples.end(Run.objects.get(), changed=True)
    assert (plan.is_batch, plan.params["manifests"]) == (False, MANIFESTS)
    expect(page.locator("#run-summary")).to_contain_text("web1, web2, web3")
    visitor.follow("Plan again")
    expect(visitor.field("Control-plane nodes")).to_have_value("web1 web2 web3")
    expect(visitor.field("Manifests")).to_have_value(MANIFESTS)

    assert "defer_until" not in signed_in.get(f"/runs/{plan.pk}/start/").context["form"].fields
    run = signed_in.post(f"/runs/{plan.pk}/start/").url
    for path in ("/nodes/web2/", "/runs/?node=web2"):
        assert f'href="{run}"' in signed_in.get(path).text


def test_what_a_step_found_is_shown_openly_in_plans_and_runs(visitor, inventory):
    member = etcd_samples.topology(inventory, "external")[2]
    for plan in (True, False):
        run = samples.start("etcd-remove", params={"member": member.member_id}, plan=plan)
        samples.begin_step(
            run, "quorum", state="succeeded", verdict="done", diff="Before: 3 of 3\nAfter: 2 of 2\n"
        )
        visitor.go(f"/runs/{run.pk}/")
        expect(visitor.page.get_by_text("After: 2 of 2")).to_be_visible()


def test_the_table_of_members_fits_a_laptop_screen(visitor, inventory):
    etcd_samples.topology(inventory, "external", members=3)
    visitor.page.set_viewport_size({"width": 1280, "height": 800})
    visitor.go("/clusters/prod/")
    assert visitor.page.locator("#members .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
