"""What the overview says and offers, and to whom."""

from datetime import timedelta
from itertools import product
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from nodes.models import Cluster, Credential, EtcdCluster, JumpHost, Node
from provisioning.pages.alerts import alerts_for
from provisioning.pages.alerts.base import Kind
from provisioning.schedules.models import Schedule
from provisioning.steps.base.observations import Readiness
from provisioning.steps.etcd import findings
from provisioning.workflows import WORKFLOWS
from tests.browser import etcd_samples, samples
from tests.teams.people import user


def workflow_of(alert):
    return parse_qs(urlsplit(alert.fix.url).query)["workflow"][0]


def test_nothing_destructive_is_suggested_on_missing_or_old_data(admin, inventory):
    members = etcd_samples.topology(inventory, "stacked")
    etcd_samples.snapshot(inventory.cluster, "prod-1")
    for health, hours in product(product((True, False, None), repeat=3), (0, 2)):
        for member, healthy in zip(members, health, strict=True):
            member.healthy = healthy
            member.save()
        EtcdCluster.objects.update(health_at=timezone.now() - timedelta(hours=hours))
        alerts, down = alerts_for(admin), health.count(False)
        assert len(alerts) == (0 if all(health) else 1)
        assert any("has lost" in one.text for one in alerts) == (down >= 2)
        justified = ["etcd-restore"] if down >= 2 else ["etcd-replace"] if down and None not in health else []
        suggested = [name for name in map(workflow_of, alerts) if WORKFLOWS[name].destructive]
        assert suggested == ([] if hours else justified), (health, hours)


def test_an_etcd_that_cannot_be_read_is_unknown_on_every_page(signed_in, inventory):
    etcd_samples.topology(inventory, "stacked")
    inventory.cluster.etcd_members.update(healthy=None, error="Cannot reach cp1.")
    EtcdCluster.objects.update(error="Cannot reach cp1.")
    for path in ("/", "/clusters/", "/clusters/prod/", "/nodes/cp1/"):
        page = signed_in.get(path).text
        assert "unknown" in page
        assert "Cannot reach cp1." in page or path == "/clusters/"
        assert [words for words in ("no quorum", "lost its", "Restore", "0 of 3") if words in page] == []


@pytest.mark.parametrize(
    ("layout", "unit", "workflow"),
    [
        ("stacked", "", "join"),
        ("external", "etcd-member.service", "etcd-add"),
        ("external", "etcd.service", None),
    ],
)
def test_a_member_is_added_in_the_way_that_its_layout_allows(admin, inventory, layout, unit, workflow):
    etcd_samples.topology(inventory, layout, members=1, control_planes=1)
    inventory.cluster.etcd_members.update(setup={"unit": unit})
    (alert,) = alerts_for(admin)
    assert (alert.kind, alert.fix and workflow_of(alert)) == (Kind.ETCD_NOT_REDUNDANT, workflow)


def test_a_button_is_shown_exactly_to_those_who_can_use_it(client, admin, inventory):
    cluster, now = inventory.cluster, timezone.now()
    etcd_samples.topology(inventory, "stacked", members=1, control_planes=1)
    Credential.objects.update(public_key="", password="")
    JumpHost.objects.update(offered_host_key=samples.host_key())
    Node.objects.filter(name="web1").update(
        cluster=cluster, state="bare", offered_host_key=samples.host_key()
    )
    Node.objects.filter(name="web2").update(cluster=cluster, state="edge", ready=False, not_seen_since=now)
    Cluster.objects.update(undecided_schedules=["check_schedule"])
    fixes = {(one.kind, one.subject): one.fix for one in alerts_for(admin)}
    assert len(fixes) == 9
    for role in ("viewer", "operator", "admin"):
        for person in (user(f"global-{role}", role), user(f"local-{role}", prod=role)):
            client.force_login(person)
            for alert in alerts_for(person):
                fix = fixes[alert.kind, alert.subject]
                answer = client.post(fix.url) if fix.posts else client.get(fix.url)
                assert (answer.status_code < 400) == bool(alert.fix), (person, alert)
                assert client.get(alert.page).status_code == 200
            Cluster.objects.update(undecided_schedules=["check_schedule"])


def test_a_member_whose_readiness_cannot_be_read_stays_one_and_no_other_host_becomes_one(inventory):
    member, other = inventory.nodes
    Node.objects.update(cluster=inventory.cluster, state="plain")
    earlier = Readiness(ready=False)
    Readiness(ready=True).store(member.pk)
    for node in (member, other, member):
        Readiness(error="No answer.").store(node.pk)
    earlier.store(member.pk)
    assert [(one.ready, one.is_member) for one in Node.objects.order_by("name")] == [
        (None, True),
        (None, False),
    ]
    Readiness.of(None).store(member.pk)
    assert not Node.objects.get(pk=member.pk).is_member


def test_a_finding_stays_with_its_time_until_its_source_is_read_again():
    before = [{"source": name, "text": name, "seen_at": "then"} for name in ("unread", "mended", "gone")]
    new, kept = findings.to_store({"unread": None, "mended": [], "new": ["Look."]}, before)
    assert (new["text"], kept) == ("Look.", before[0])


def scheduled():
    return sorted(Schedule.objects.values_list("cluster__name", "workflow"))


def test_checks_and_snapshots_are_scheduled_once_a_cluster_works_unless_they_are_turned_off(api, settings):
    api.add("clusters", name="both")
    api.add("clusters", name="checks", snapshot_schedule="")
    settings.NODEYARD_CHECK_SCHEDULE = "off"
    api.add("clusters", name="snapshots")
    assert scheduled() == []
    for cluster in Cluster.objects.all():
        cluster.endpoint = "127.0.0.1:1"
        cluster.save(update_fields=["endpoint"])
    assert scheduled() == [
        *(("both", "check"), ("both", "etcd-snapshot")),
        *(("checks", "check"), ("snapshots", "etcd-snapshot")),
    ]
    assert Kind.NOT_SCHEDULED not in {one.kind for one in alerts_for(user("viewer", "viewer"))}


def test_whoever_leaves_a_schedule_off_is_not_asked_again(prod, client):
    def asked():
        return [one.text for one in alerts_for(bob) if one.kind == Kind.NOT_SCHEDULED]

    client.force_login(bob := user("bob", prod="admin"))
    prod.change("clusters", "prod", check_schedule="", snapshot_schedule="")
    Cluster.objects.update(undecided_schedules=["check_schedule", "snapshot_schedule"])
    prod.change("clusters", "prod", check_schedule="")
    assert asked() == ["has no scheduled etcd snapshots."]
    assert "Keep schedules off" in client.get("/clusters/prod/").text
    client.post("/clusters/prod/schedules/", {"off": ""})
    assert (asked(), scheduled()) == ([], [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_an_upgrade_starts_no_schedule_and_keeps_etcds_findings():
    executor = MigrationExecutor(connection)
    before = [next(key for key in executor.loader.graph.nodes if key[1].endswith("_observations"))]
    executor.migrate(before)
    try:
        apps = executor.loader.project_state(before).apps
        for name, fields in {
            "none": {},
            "checks": {"check_schedule": "5 * * * *"},
            "k3s": {"distribution": "k3s"},
            "empty": {"endpoint": ""},
        }.items():
            usual = {"endpoint": "127.0.0.1:1", "check_schedule": "", "snapshot_schedule": ""}
            cluster = apps.get_model("nodes", "Cluster").objects.create(name=name, **usual | fields)
        apps.get_model("nodes", "EtcdCluster").objects.create(cluster=cluster, findings=["Look."])
    finally:
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
    assert {one.name: (one.check_schedule, one.undecided_schedules) for one in Cluster.objects.all()} == {
        "none": ("", ["check_schedule", "snapshot_schedule"]),
        "checks": ("5 * * * *", ["snapshot_schedule"]),
        "k3s": ("", ["check_schedule"]),
        "empty": ("0 * * * *", []),
    }
    assert EtcdCluster.objects.get().dated_findings == [("Look.", None)]
