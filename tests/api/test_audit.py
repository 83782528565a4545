from datetime import datetime

import pytest
from django.db import connection
from django.utils import timezone

from controlplane.audit.models import AuditEvent
from tests.api.client import SOURCE


def test_an_event_says_who_did_what_when_and_from_where(fleet):
    began = timezone.now()
    headers = {"X-Forwarded-For": "203.0.113.9"}  # believed only from a trusted proxy
    response = fleet.request("PATCH", "nodes/a/", {"port": 2222, "cluster": "east", "mode": "plain"}, headers)
    event = fleet.get("audit/")["results"][0]
    assert began <= datetime.fromisoformat(event["time"]) <= timezone.now()
    expected = {
        "actor": "alice",
        "source": SOURCE,
        "request_id": response["X-Request-Id"],
        "action": "node.update",
        "target": "a",
        "before": {"port": 22, "cluster": None},
        "after": {"port": 2222, "cluster": "east"},
    }
    assert event.items() >= expected.items()


def test_since_takes_any_offset_and_refuses_a_time_beyond_the_calendar(fleet):
    assert fleet.get("audit/?since=2000-01-01T00:00:00%2B23:00")["results"]
    assert not fleet.get("audit/?since=2999-01-01T00:00:00-23:00")["results"]
    assert "1 to 9999" in str(fleet.refused(400, "GET", "audit/?since=0001-01-01T00:00:00%2B01:00"))


def test_every_write_has_its_event_which_outlives_its_target(api):
    api.add_node("a")
    run = api.start("probe", "a")
    api.refused(409, "POST", f"runs/{run}/resume/")
    api.steer(run, "cancel")
    api.change("nodes", "a", port=22)
    api.expect(204, "DELETE", "nodes/a/")
    assert [(event["action"], event["target"]) for event in api.get("audit/?actor=alice")["results"]] == [
        ("node.delete", "a"),
        *((f"run.{verb}", f"run {run}: probe a") for verb in ("cancelled", "cancel")),
        ("request.refused", f"POST /api/v1/runs/{run}/resume/"),
        ("run.start", f"run {run}: probe a"),
        ("node.create", "a"),
        ("credential.create", "ops"),
    ]


def test_events_cannot_be_changed(api):
    before, event = api.get("audit/"), AuditEvent.objects.first()
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        api.refused(405, method, "audit/", {})
        api.refused(404, method, f"audit/{event.pk}/", {})
    for change in (event.save, event.delete, AuditEvent.objects.all().delete, AuditEvent.objects.update):
        with pytest.raises(TypeError, match="cannot be changed"):
            change()
    assert api.get("audit/") == before


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no such index")
def test_a_search_can_use_its_index(db):
    connection.cursor().execute("SET LOCAL enable_seqscan = off")
    assert "target_search" in AuditEvent.objects.filter(target__icontains="web1").explain()
