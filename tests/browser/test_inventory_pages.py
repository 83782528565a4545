import pytest
from playwright.sync_api import expect

from controlplane.audit.models import AuditEvent
from nodes.models import Cluster, Credential, JumpHost, Node
from nodes.ssh_keys import fingerprint
from provisioning.engine.models import Run
from tests.browser import samples


def new_node(inventory, **fields):
    required = {"name": "add", "address": "127.0.0.1", "port": 22, "role": "worker", "mode": "plain"}
    return required | {"credential": inventory.credential.pk} | fields


def test_labels_and_taints_are_typed_as_lines(signed_in, inventory):
    typed = new_node(inventory, labels="rack = a1\r\n\r\nspare=", taints="gpu=true:NoSchedule\r\n")
    assert signed_in.post("/nodes/-/add/", typed).url == "/nodes/add/"
    node = Node.objects.get(name="add")
    assert (node.labels, node.taints) == ({"rack": "a1", "spare": ""}, ["gpu=true:NoSchedule"])
    assert AuditEvent.objects.latest("id").actor == "alice"


@pytest.mark.parametrize(
    ("field", "typed", "complaint"),
    [
        ("name", "web1", "already exists"),
        ("name", samples.HOSTILE, "is not a valid name"),
        ("address", "root@host", "without a user"),
        ("labels", "rack", "key=value"),
        ("labels", "a=1\na=2", "appears twice"),
        ("taints", "gpu", "is not a valid taint"),
        ("kubelet_args", "node-ip=1", "Remove it from these arguments"),
    ],
)
def test_a_refusal_is_shown_at_its_field_and_the_text_is_kept(signed_in, inventory, field, typed, complaint):
    response = signed_in.post("/nodes/-/add/", new_node(inventory, pool="kept-pool", **{field: typed}))
    assert response.status_code == 400
    assert complaint in response.context["form"].errors[field][0]
    assert f'id="id_{field}_error"' in response.text
    assert 'value="kept-pool"' in response.text
    assert "<img src=x" not in response.text
    assert Node.objects.count() == 2


def test_a_refused_form_does_not_send_secrets_back(signed_in):
    key = samples.private_key()
    secrets = dict.fromkeys(("password", "sudo_password", "passphrase"), samples.PASSWORD)
    typed = {"name": "ops", "username": "ops", "private_key": key, "certificate": key} | secrets
    page = signed_in.post("/credentials/-/add/", typed).text
    assert "Enter the secrets again" in page
    assert samples.PASSWORD not in page
    assert key.splitlines()[4] not in page


def test_an_empty_secret_is_kept_and_a_ticked_one_removed(signed_in, inventory):
    typed = {"name": "ops", "username": "root", "private_key": "", "password": ""}
    signed_in.post("/credentials/ops/edit/", typed)
    stored = Credential.objects.get()
    assert (stored.username, stored.password) == ("root", samples.PASSWORD)
    signed_in.post("/credentials/ops/edit/", typed | {"remove_password": "on"})
    stored = Credential.objects.get()
    assert (stored.password, stored.private_key) == ("", inventory.credential.private_key)


def test_a_form_left_open_does_not_undo_what_a_run_stored(visitor, inventory):
    Node.objects.update(host_key="", labels={"rack": "a1", "row": "2"}, taints=["old:NoSchedule"])
    visitor.go("/nodes/web1/edit/")
    stored = {"host_key": samples.host_key(), "cluster": inventory.cluster, "labels": {"new": "yes"}}
    Node.objects.filter(name="web1").update(**stored)
    visitor.fill({"Address": "not an address", "Taints": ""})
    visitor.press("Save")
    visitor.fill({"Address": "127.0.0.2"})
    visitor.press("Save")
    node = Node.objects.get(name="web1")
    assert (node.address, node.taints, node.via) == ("127.0.0.2", [], inventory.bastion)
    assert {name: getattr(node, name) for name in stored} == stored


def test_deleting_asks_first_and_names_what_is_in_the_way(signed_in, inventory):
    assert "Delete the node web1?" in signed_in.get("/nodes/web1/delete/").text
    assert "is in use by web1, web2" in signed_in.post("/jump-hosts/bastion/delete/").text
    run = samples.start("probe", "web2")
    assert f'href="/runs/{run.pk}/"' in signed_in.post("/nodes/web2/delete/").text
    assert "Deleted the node web1" in signed_in.post("/nodes/web1/delete/", follow=True).text
    assert [node.name for node in Node.objects.all()] == ["web2"]


@pytest.mark.parametrize(("model", "path"), [(Node, "/nodes/web1/"), (JumpHost, "/jump-hosts/bastion/")])
def test_a_refused_host_key_is_accepted_by_its_fingerprint(signed_in, inventory, model, path):
    assert "Accept the new host key" not in signed_in.get(path).text
    key = samples.host_key()
    model.objects.update(offered_host_key=key)
    assert "Accept the new host key" in signed_in.get(path).text
    assert f'href="{path}"' in signed_in.get("/").text
    assert signed_in.post(f"{path}host-key/", {"fingerprint": "SHA256:other"}).status_code == 400
    assert not model.objects.filter(host_key=key).exists()
    signed_in.post(f"{path}host-key/", {"fingerprint": fingerprint(key)})
    assert model.objects.filter(host_key=key, offered_host_key="").count() == 1


@pytest.mark.parametrize(
    ("role", "state", "offered"),
    [
        ("worker", "bare", {"join"}),
        ("worker", "plain", {"configure", "convert", "reset"}),
        ("worker", "edge", {"configure", "revert", "convert", "reset"}),
        ("control-plane", "plain", {"configure", "adopt", "convert", "reset"}),
    ],
)
def test_a_node_is_offered_the_workflows_that_fit_it(signed_in, inventory, role, state, offered):
    membership = {"cluster": None} if state == "bare" else {"cluster": inventory.cluster, "ready": True}
    Node.objects.update(role=role, state=state, **membership)
    page = signed_in.get("/nodes/web1/").text
    life = ("adopt", "join", "configure", "convert", "revert", "reset")
    assert {name for name in life if f"?workflow={name}&" in page} == offered


def test_a_joined_worker_is_offered_a_form_to_set_its_labels_and_taints(visitor, inventory):
    samples.add(Cluster, "other")
    Node.objects.filter(name="web2").update(cluster=inventory.cluster, state="plain", ready=True)
    page = visitor.page
    visitor.go("/nodes/web1/")
    expect(page.get_by_role("link", name="Join", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="Configure")).to_have_count(0)

    visitor.go("/nodes/web2/")
    expect(page.get_by_role("link", name="Join", exact=True)).to_have_count(0)
    visitor.follow("Configure")
    expect(page.locator("h1")).to_have_text("Configure")
    expect(visitor.field("Nodes")).to_have_value("web2")
    for label in ("Labels", "Taints"):
        expect(visitor.field(label)).to_be_visible()

    visitor.fill({"Labels": "row=2", "Taints": "gpu=true:NoSchedule"})
    visitor.press("Make the plan")
    plan = Run.objects.get(plan=True)
    assert (plan.workflow, plan.node.name, plan.cluster) == ("configure", "web2", inventory.cluster)
    assert plan.scope["node_edits"]["labels"] == {"rack": "a1", "row": "2"}
    assert plan.params["taints"] == ["gpu=true:NoSchedule"]


def test_windows_for_a_pool_without_nodes_are_pointed_out(signed_in, inventory):
    Cluster.objects.update(maintenance=[{"pool": "shops", "time_zone": "UTC", "blackouts": ["2030-01-01"]}])
    page = f"/clusters/{inventory.cluster.name}/"
    assert "No node is in this pool" in signed_in.get(page).text
    Node.objects.update(cluster=inventory.cluster, mode="edge", pool="shops")
    assert "No node is in this pool" not in signed_in.get(page).text


def test_a_list_claims_no_finding_for_a_check_that_may_have_skipped_its_node(signed_in, inventory):
    Node.objects.update(cluster=inventory.cluster)
    samples.end(samples.start("check", "web1"))
    assert '<span class="state succeeded">succeeded</span></td>' in signed_in.get("/runs/").text
