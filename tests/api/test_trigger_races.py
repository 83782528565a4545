"""Many machines call one trigger at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.audit.models import AuditEvent
from nodes.models import Credential, Node
from provisioning.engine.models import Run
from provisioning.triggers import bursts
from provisioning.webhooks.models import Delivery, Trigger
from tests.api.test_triggers import FORMATS, Caller
from tests.lab import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def at_once(monkeypatch):
    """Send requests that queue up in this order behind a first one, and so make one burst."""
    accept = bursts.accept_new_machines

    def send_all(caller, requests):
        queue, statements = bursts._queues[Trigger.objects.get(name=caller.kind).pk], []

        def hold_up_the_first(trigger_id, burst):
            if not statements:
                statements.append(0)
                wait_until(lambda: len(queue._waiting) == len(requests), "the burst", interval=0.01)
                return
            with CaptureQueriesContext(connection) as queries:
                accept(trigger_id, burst)
            statements.append(len(queries))

        def send(request):
            try:
                return caller.send(**request)
            finally:
                connection.close()

        monkeypatch.setattr(bursts, "accept_new_machines", hold_up_the_first)
        with ThreadPoolExecutor(len(requests) + 1) as pool:
            pool.submit(send, {"name": "", "id": "first"})
            answers = []
            for ahead, request in enumerate(requests):
                wait_until(lambda n=ahead: statements and len(queue._waiting) == n, "a turn", interval=0.01)
                answers.append(pool.submit(send, request))
        return [answer.result() for answer in answers], statements[1]

    return send_all


def machine(number, **changes):
    return {"name": f"new{number}", "address": f"127.5.0.{number}", "id": str(number)} | changes


def stored_about(name):
    """Every stored value, except those that must differ between two requests."""
    own = {"id", "uid", "node_id", "run_id", "target_id", "request_id", "time"}
    run = Run.objects.get(node__name=name)
    tables = (
        Node.objects.filter(name=name),
        Run.objects.filter(pk=run.pk),
        run.steps.order_by("id"),
        run.deliveries.all(),
        AuditEvent.objects.filter(request_id=run.request_id).order_by("id"),
    )
    rows = [
        {key: bool(value) if key in own or key.endswith("_at") else value for key, value in row.items()}
        for table in tables
        for row in table.values()
    ]
    assert [lock.key for lock in run.locks.all()] == ([f"node:{run.node_id}"] if run.applies else [])
    return repr(rows).replace(str(run), "the run")


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("workflow", ["join", "probe"])
def test_a_burst_stores_what_single_requests_would(fleet, at_once, monkeypatch, kind, workflow):
    caller = Caller(fleet, kind, workflow=workflow)
    answers, _ = at_once(caller, [machine(n) for n in (1, 2, 3)])
    assert [(one.status_code, one.json()["name"]) for one in answers] == [(202, f"new{n}") for n in (1, 2, 3)]
    assert [Run.objects.get(pk=one.json()["run"]).request_id for one in answers] == [
        one["X-Request-Id"] for one in answers
    ]
    together = stored_about("new2")

    Delivery.objects.all().delete()
    Run.objects.all().delete()
    Node.objects.filter(name="new2").delete()
    monkeypatch.setattr(bursts, "accept_if_new", lambda *_: None)
    assert caller.send(**machine(2)).status_code == 202
    assert stored_about("new2") == together


def test_a_larger_burst_takes_no_more_statements(fleet, at_once):
    caller = Caller(fleet, "json")
    _, for_two = at_once(caller, [machine(n) for n in (1, 2)])
    _, for_eight = at_once(caller, [machine(n) for n in range(3, 11)])
    assert (Run.objects.count(), for_eight) == (10, for_two)


@pytest.mark.parametrize(
    ("odd_one", "status", "verdict"),
    [
        (machine(1), 202, "repeat"),
        (machine(9, id="1"), 409, "refused"),  # another machine with the same ID
        (machine(9, name="new1"), 409, "refused"),
        (machine(9, address="127.6.0.1"), 403, "refused"),  # outside the trigger's networks
        (machine(9, address="127.5.0.200"), 403, "refused"),  # outside the credential's networks
        (machine(9, name="x" * 400), 400, "refused"),
    ],
)
def test_an_odd_request_in_a_burst_gets_its_own_answer(fleet, at_once, odd_one, status, verdict):
    caller = Caller(fleet, "standard-webhooks")
    Credential.objects.filter(name="ops").update(networks=["127.5.0.0/25"])
    answers, _ = at_once(caller, [machine(1), odd_one, machine(2)])
    assert [one.status_code for one in answers] == [202, status, 202]
    assert sorted(Run.objects.values_list("subject", flat=True)) == ["new1", "new2"]
    verdicts = Delivery.objects.values_list("verdict", flat=True)
    assert sorted(verdicts) == sorted(["accepted", "accepted", verdict, "refused"])  # the first has no name
