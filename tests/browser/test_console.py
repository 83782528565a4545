"""Lists, the overview, the import, users, confirmations and logs, as a person uses them."""

import csv
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.utils import timezone
from playwright.sync_api import expect

from controlplane.accounts.models import ApiToken
from controlplane.audit.models import AuditEvent
from nodes.models import Cluster, Node
from provisioning.api.run_serializers import RunRequestSerializer
from provisioning.engine.models import UNFINISHED, Run
from provisioning.pages.forms import ConfirmForm
from provisioning.workflows import WORKFLOWS
from tests.browser import hardware_samples, samples
from tests.browser.site import ITEMS


def names(visitor):
    return visitor.page.locator("tbody a.name").all_inner_texts()


def downloaded(visitor, control):
    with visitor.page.expect_download() as download:
        control.click()
    return Path(download.value.path()).read_text("utf-8-sig")


def test_a_list_keeps_its_filter_and_order_in_the_url_and_exports_them(visitor, inventory):
    samples.add(Node, "web3", labels={"rack": "b2"}, **inventory.route)
    page = visitor.page
    visitor.follow("Nodes")
    visitor.follow("Name")
    visitor.follow("Name")
    page.keyboard.press("/")
    page.keyboard.type("web")
    visitor.fill({"Labels": "rack=a1"})
    visitor.press("Filter")
    visitor.go(page.url.removeprefix(visitor.url))
    assert names(visitor) == ["web2", "web1"]

    table = downloaded(visitor, page.get_by_role("link", name="Export CSV"))
    assert [row["name"] for row in csv.DictReader(table.splitlines())] == ["web2", "web1"]
    page.get_by_label("Select web1").check()
    table = downloaded(visitor, page.get_by_role("button", name="Export"))
    assert [row["name"] for row in csv.DictReader(table.splitlines())] == ["web1"]


def test_every_column_that_sorts_does(signed_in, inventory):
    hardware_samples.fill(inventory), samples.start("probe", "web1")
    for path in ("/nodes/", "/hardware/", "/clusters/", "/runs/", "/audit/"):
        links = re.findall(r'aria-sort="none"><a href="(.*?)"', signed_in.get(path).text)
        assert len(links) >= 4
        assert {signed_in.get(path + link).status_code for link in links} == {200}
    assert [one.pk for one in signed_in.get("/audit/?sort=time").context["page"]][:2] == sorted(
        one.pk for one in signed_in.get("/audit/").context["page"]
    )[:2]


def test_the_pages_of_a_sorted_list_have_each_row_once_and_those_with_no_value_last(signed_in, inventory):
    last = [f"p{n:03}" for n in range(120) if n % 3 == 0]
    seen = {f"p{n:03}": timezone.now() + timedelta(minutes=n) for n in range(120) if n % 3}
    Node.objects.bulk_create(
        Node(name=name, seen_at=seen.get(name), **inventory.route) for name in [*last, *seen]
    )

    def listed(sort):
        pages = (signed_in.get(f"/nodes/?q=p&sort={sort}&page={number}") for number in (1, 2, 3))
        return [node.name for page in pages for node in page.context["page"]]

    assert listed("seen") == [*seen, *last]
    assert listed("-seen") == [*reversed(seen), *last]


def test_a_long_history_sorts_by_cluster_with_the_runs_of_no_cluster_last(signed_in):
    sizes = {"b": 50, "d": 1300, "a": 49, "": 60, "c": 20, "e": 120}
    clusters = {name: samples.add(Cluster, name) for name in sizes if name}
    names = [name for n in range(1300) for name, size in sizes.items() if n < size]
    runs = Run.objects.bulk_create(
        Run(workflow="probe", state="succeeded", cluster=clusters.get(name)) for name in names
    )

    for sort, order in (("cluster", [*"abcde", ""]), ("-cluster", [*"edcba", ""])):
        expected = sorted(runs, key=lambda run: (order.index(str(run.cluster or "")), -run.pk))
        for number in (1, 2, 3, 31, 32):
            page = signed_in.get(f"/runs/?sort={sort}&page={number}").context["page"]
            assert list(page) == expected[(number - 1) * 50 : number * 50]


def test_a_long_history_is_counted_only_a_little_ahead_and_can_be_read_to_its_end(signed_in):
    day = datetime(2026, 1, 1, tzinfo=UTC)
    AuditEvent.objects.bulk_create(
        AuditEvent(actor="old", target=f"t{n:04}", target_id=n, time=day + timedelta(minutes=n - 1))
        for n in range(1210)
    )

    def targets(query):
        return [one.target for one in signed_in.get(f"/audit/?actor=old&{query}").context["page"]]

    assert "50 of over 1000" in signed_in.get("/audit/?actor=old").text
    assert "250 of over 1200" in signed_in.get("/audit/?actor=old&page=5").text
    assert "300 of 1210" in signed_in.get("/audit/?actor=old&page=6").text
    assert targets("page=25")[-1] == targets("page=999999&sort=-target")[-1] == "t0000"
    assert targets("since=2026-01-01&sort=target")[0] == "t0001"
    assert targets("sort=-target")[0] == "t1209"


def test_clusters_and_credentials_are_listed_with_their_numbers_of_nodes(signed_in, inventory):
    samples.add(Cluster, "empty")
    for name, role in (("cp1", "control-plane"), ("db1", "etcd"), ("web3", "worker")):
        samples.add(Node, name, cluster=inventory.cluster, role=role, **inventory.route)
    Node.objects.filter(name__in=["cp1", "web1"]).update(ready=True)

    clusters = signed_in.get("/clusters/?sort=-nodes").context["page"]
    counts = [(one.name, one.node_count, one.ready_count) for one in clusters]
    assert counts == [("prod", 2, 1), ("empty", 0, 0)]
    assert [one.node_count for one in signed_in.get("/credentials/").context["page"]] == [5]


def test_unfinished_runs_and_children_are_found_without_reading_the_history(db):
    unfinished = Run.objects.filter(parent=None, state__in=UNFINISHED).order_by("-id")
    assert "(state=?)" in unfinished.explain()
    assert "children_of_a_run" in Run.objects.filter(parent=7).explain()


def test_ticked_rows_are_changed_all_or_not_at_all(visitor, inventory):
    page, run = visitor.page, samples.start("probe", "web2")

    def label_all():
        visitor.follow("Nodes")
        page.get_by_label("Select all nodes").check()
        visitor.press("Set labels")
        expect(page.get_by_text("To set the labels on the Nodes too")).to_be_visible()
        visitor.fill({"Labels to set": "row=2", "Labels to remove": "rack"})
        visitor.press("Set labels")
        return list(Node.objects.values_list("labels", flat=True))

    assert label_all() == [{"rack": "a1"}] * 2
    expect(page.get_by_role("alert")).to_contain_text("because the action failed for web2")
    visitor.follow("Runs")
    page.get_by_label(f"Select {run.pk}").check()
    visitor.press("Cancel")
    visitor.press("Cancel")
    assert label_all() == [{"row": "2"}] * 2

    visitor.follow("Clusters")
    page.get_by_label("Select prod").check()
    visitor.press("Check etcd")
    visitor.press("Check etcd")
    assert Run.objects.get(state="queued").workflow == "etcd-health"


def test_an_import_is_previewed_and_then_applied(visitor, inventory):
    page = visitor.page

    def preview(text):
        page.get_by_label("File").set_input_files({"name": "hosts", "mimeType": "text/plain", "buffer": text})
        expect(page.locator("#preview")).to_be_empty()
        page.get_by_role("button", name="Preview").click()

    visitor.follow("Import")
    preview(b"[workers]\nnew1 ansible_port=ssh\n")
    expect(page.locator("#preview")).to_contain_text("Line 2: 'ssh' is not a valid port")
    expect(page.get_by_role("button", name="Import")).to_have_count(0)
    preview(b"[workers]\nnew[1:2]\n")
    expect(page.locator("#preview")).to_contain_text("2 to add")
    assert (Node.objects.count(), visitor.serious_findings()) == (2, [])
    visitor.press("Import")
    assert names(visitor) == ["new1", "new2", "web1", "web2"]


def test_a_destructive_plan_needs_its_name_typed_and_perhaps_a_second_person(visitor, inventory):
    Cluster.objects.update(requires_approval=True)
    page, plan = visitor.page, samples.end(samples.start("reset", "web1", plan=True), changed=True)
    visitor.go(f"/runs/{plan.pk}/")
    expect(page.get_by_role("button", name="Start reset")).to_have_count(0)
    visitor.press("Approve")

    visitor.fill({"Type web1 to confirm": "web2"})
    visitor.press("Start reset")
    expect(page.get_by_text("Nothing was started. To confirm, type exactly: web1")).to_be_visible()
    assert not plan.applications.exists()
    visitor.fill({"Type web1 to confirm": "web1"})
    visitor.press("Start reset")
    expect(page.locator("#run-summary")).to_contain_text(re.compile(r"Approved by\s*alice"))


def test_logs_are_searched_linked_by_line_and_downloaded(visitor, inventory):
    page, run = visitor.page, samples.start("join", "web1")
    early = samples.begin_step(run, "kernel", state="succeeded")
    samples.log(early, "first\nthe nee", "dle\n", *(f"line {n}\n" for n in range(100)))
    late = samples.begin_step(run, "kubeadm-join")
    visitor.go(f"/runs/{run.pk}/")
    page.get_by_label("Search the logs").fill("NEEDLE")
    expect(page.locator(".line.match")).to_have_text(["the needle"])
    expect(page.locator(".line.match")).to_be_in_viewport()
    samples.log(late, "another needle\n")
    expect(page.locator("#log-matches")).to_have_text("2 lines")

    page.locator(".line.match a").first.click()
    link = page.url.removeprefix(visitor.url)
    samples.fail(run, "kubeadm-join")
    visitor.go("/")
    visitor.go(link)
    expect(page.locator(".line.linked")).to_have_text("the needle")
    expect(page.locator(".line.linked")).to_be_in_viewport()

    text = downloaded(visitor, page.get_by_role("link", name="Download the log"))
    assert re.search(
        r"(?s)== web1: kernel, attempt 1.*\nthe needle\n.*kubeadm-join.*\nanother needle\n$", text
    )
    expect(page.locator("#step-kubeadm-join .notice").get_by_role("button")).to_have_text(
        ["Resume", "Roll back"]
    )


def test_steps_lie_on_a_time_bar_and_a_batch_is_a_grid(signed_in, inventory):
    batch, zero = samples.start("join", "web1", "web2"), timezone.now() - timedelta(seconds=10)
    run = batch.children.get(subject="web1")
    samples.begin_step(run, "record", state="succeeded", changed=True)
    samples.begin_step(run, "kubeadm-join")
    samples.fail(run, "kubeadm-join")
    at = [zero + timedelta(seconds=seconds) for seconds in (5, 7, 10)]
    Run.objects.filter(pk=run.pk).update(started_at=zero, finished_at=at[2])
    run.steps.get(name="kubeadm-join").attempts.update(started_at=at[0], finished_at=at[1])

    assert '<rect x="50.0" width="20.0"' in signed_in.get(f"/runs/{run.pk}/").text
    grid = signed_in.get(f"/runs/{batch.pk}/").context["grid"]
    first, second = (dict(zip(grid.steps, cells, strict=True)) for _, _, cells in grid.rows)
    assert (first["record"], first["kubeadm-join"], set(second.values())) == (
        "changed",
        "failed",
        {"pending"},
    )


def test_an_admin_adds_someone_who_then_sees_one_cluster(visitor, inventory):
    Node.objects.filter(name="web2").update(cluster=inventory.cluster)
    visitor.follow("Users")
    visitor.follow("Add a user")
    visitor.fill({"Name": "olga", "Roles in clusters": "prod=operator"})
    visitor.press("Save")
    visitor.follow("olga")
    visitor.press("Create a sign-in link")
    visitor.sign_in(re.search("/sign-in/.*", visitor.page.locator("#link").inner_text())[0])

    visitor.follow("Nodes")
    assert names(visitor) == ["web2"]
    visitor.follow("API tokens")
    visitor.field("Read-only").check()
    visitor.press("Create a token")
    visitor.press(f"Revoke {ApiToken.objects.get(read_only=True)}")
    assert ApiToken.objects.get().state == "revoked"


def test_a_credential_is_limited_and_freed_on_its_page(visitor, inventory):
    for is_limited in (True, False):
        visitor.go("/credentials/ops/edit/")
        visitor.page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        visitor.field("prod").set_checked(is_limited)
        visitor.press("Save")
        assert inventory.credential.clusters.count() == is_limited


def test_whatever_the_api_can_set_has_a_field(signed_in, inventory):
    schemas = signed_in.get("/api/v1/schema/").json()["components"]["schemas"]
    for kind in [*ITEMS, "users"]:
        name = kind.removesuffix("s").title().replace("-", "")
        fields = signed_in.get(f"/{kind}/-/add/").context["form"].fields
        only_when_editing = {"confirm", "managed_by"} if kind == "hardware" else {"managed_by"}
        assert schemas[f"{name}Request"]["properties"].keys() - fields.keys() <= only_when_editing, kind
    offered = {"workflow", "params", "plan", "from_plan", *ConfirmForm.base_fields}  # on the plan's page
    for name, workflow in WORKFLOWS.items():
        fields = signed_in.get(f"/runs/new/?workflow={name}").context["form"].fields
        assert {f"params.{one}" for one in workflow.params.model_fields} <= fields.keys()
        offered |= fields.keys()
    assert RunRequestSerializer().fields.keys() <= offered
