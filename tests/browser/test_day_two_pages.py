"""From the overview to a repair, and from a cluster to the plan of an upgrade, in Chromium."""

from datetime import timedelta

from django.utils import timezone
from playwright.sync_api import expect

from nodes.models import Node
from provisioning.engine.models import Run
from tests.browser import etcd_samples, samples

EDIT = "--- /var/lib/kubelet/config.yaml\n+++ /var/lib/kubelet/config.yaml\n@@ -52 +51,0 @@\n-maxPods: 7\n"


def as_a_check_left_it(inventory):
    cluster, now = inventory.cluster, timezone.now()
    etcd_samples.topology(inventory, "stacked")
    Node.objects.filter(name__startswith="web").update(
        cluster=cluster, state="plain", ready=True, seen_at=now
    )
    Node.objects.filter(name="web2").update(mode="edge", state="edge", not_seen_since=now - timedelta(days=2))
    web1, cp1 = (Node.objects.get(name=name) for name in ("web1", "cp1"))
    for node, aspect, title, diff, accepted in (
        (web1, "kubelet-files", "A kubelet file was edited", EDIT, False),
        (web1, "units", "A systemd unit is stopped or disabled", "systemctl enable containerd\n", True),
        (None, "unknown-nodes", "A Node was added", "The Node stray is not in the inventory.\n", False),
    ):
        cluster.drift.create(
            node=node, aspect=aspect, title=title, diff=diff, accepted=accepted, found_at=now
        )
    for node, name, days in (
        (cp1, "/etc/kubernetes/pki/apiserver.crt", 9),
        (web1, "/var/lib/kubelet/x.pem", 200),
    ):
        end = now + timedelta(days=days)
        times = {"expires_at": end, "due_at": end - timedelta(days=30)}
        cluster.certificates.create(node=node, name=name, subject=f"CN={node}", is_ca=False, **times)


def test_drift_and_certificates_lead_to_their_fixes(visitor, inventory):
    as_a_check_left_it(inventory)
    page = visitor.page
    visitor.go("/")
    visitor.follow("Repair or accept: web1")
    expect(page.locator("#drift .removed")).to_have_text("-maxPods: 7")
    visitor.follow("Repair")
    visitor.press("Make the plan")
    visitor.go("/")
    visitor.follow("Renew: cp1")
    visitor.press("Make the plan")
    assert [run.title for run in Run.objects.order_by("id")] == ["plan repair web1", "plan renew-certs cp1"]
    visitor.go("/nodes/web2/")
    expect(page.get_by_text("not seen since")).to_be_visible()


def test_a_cluster_is_scheduled_checked_and_upgraded_from_its_page(visitor, inventory):
    as_a_check_left_it(inventory)
    page = visitor.page
    visitor.go("/clusters/prod/")
    visitor.follow("Edit schedules")
    visitor.fill({"Check schedule": "5 * * * *", "Drain policies": "shops=skip"})
    visitor.press("Save")
    expect(page.locator("#schedules")).to_contain_text("5 * * * *")

    visitor.follow("Check")
    visitor.press("Start check")
    samples.end(Run.objects.get(parent=None), changed=True)
    page.reload()
    expect(page.get_by_role("button", name="Roll back")).to_have_count(0)
    visitor.follow("Repair or accept the drift.")

    visitor.follow("Upgrade")
    visitor.fill({"Version": "1.35.0"})
    visitor.press("Make the plan")
    expect(page.get_by_text("would skip a minor version")).to_be_visible()
    visitor.fill({"Version": "1.34.3"})
    visitor.press("Make the plan")
    expect(page.locator(".grid a.name")).to_have_text(["prod", "cp1", "cp2", "cp3", "web1", "web2"])


def test_accepted_drift_is_taken_back_and_repair_is_offered_only_where_it_can_work(visitor, inventory):
    as_a_check_left_it(inventory)
    inventory.cluster.drift.filter(aspect="kubelet-files").update(
        aspect="kubelet-settings", steps=["kubelet-settings"]
    )
    visitor.go("/nodes/web1/")
    offers = visitor.page.locator("#drift .actions a")
    expect(offers).to_have_text(["Accept as desired"])
    visitor.page.get_by_text("A systemd unit is stopped or disabled").click()
    visitor.press("Report as drift again")
    expect(offers).to_have_text(["Repair", "Accept as desired"])
    assert not inventory.cluster.drift.filter(accepted=True).exists()
