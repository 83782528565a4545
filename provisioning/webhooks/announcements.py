"""Events for subscribers. Each is stored in the transaction that it tells of."""

from typing import Any

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from controlplane import storable
from controlplane.installation import public_url
from nodes.models import Cluster, Node
from provisioning.engine.models import Run, RunState
from provisioning.watch.models import SCHEDULER, Certificate, Schedule
from provisioning.webhooks.models import Event, Notification, Subscription

LISTED = 20


def run_ended(run: Run, **_: Any) -> None:
    """A batch speaks for its nodes, and a scheduled run that succeeds is no news."""
    if run.parent_id is None and (run.requested_by, run.state) != (SCHEDULER, RunState.SUCCEEDED):
        event = Event.RUN_FAILED if run.state == RunState.FAILED else Event.RUN_FINISHED
        summary = f"Run {run.pk}, {run.title}: {run.state}. {run.error or ''}".strip()
        data = {name: getattr(run, name) for name in ("workflow", "subject", "state", "changed", "error")}
        _announce(event, run, run.cluster_id, summary, data | {"requested_by": run.requested_by})


def drift_found(node: Node | Cluster, what: str, run: Run) -> None:
    cluster_id, name = (node.cluster_id, node.name) if isinstance(node, Node) else (node.pk, None)
    _announce(
        Event.DRIFT_FOUND, run, cluster_id, f"{node} has drifted. {what}", {"node": name, "drift": what}
    )


def schedule_missed(schedule: Schedule, why: str) -> None:
    summary = f"The scheduled {schedule.workflow} of {schedule.cluster}: {why}"
    data = {"workflow": schedule.workflow, "due_at": schedule.due_at, "error": why}
    _announce(Event.SCHEDULE_MISSED, None, schedule.cluster_id, summary, data)


def certificates_expiring(cluster: Cluster, due: list[Certificate]) -> None:
    """The earliest comes first."""
    more = f", and {len(due) - 1} more soon" if due[1:] else ""
    summary = f"A certificate of {cluster}, {due[0]}, ends on {due[0].expires_at:%F}{more}."
    listed = [
        {"node": one.node and one.node.name, "name": one.name, "expires_at": one.expires_at}
        for one in due[:LISTED]
    ]
    _announce(Event.CERTIFICATE_EXPIRING, None, cluster.pk, summary, {"certificates": listed})


def _announce(
    event: Event, run: Run | None, cluster_id: int | None, summary: str, data: dict[str, Any]
) -> None:
    wanted = Subscription.objects.filter(Q(cluster=None) | Q(cluster=cluster_id), enabled=True).only("events")
    if subscriptions := [one for one in wanted if event in one.events]:
        cluster = Cluster.objects.filter(pk=cluster_id or 0).values_list("name", flat=True).first()
        page = reverse("run", args=[run.pk]) if run else reverse("cluster:show", args=[cluster])
        about = {"run": run and run.pk, "cluster": cluster, "url": public_url() + page}
        for subscription in subscriptions:
            queue(subscription, event, summary, about | data)


def queue(subscription: Subscription, event: str, summary: str, data: dict[str, Any]) -> Notification:
    summary, data = storable.cleaned(summary), storable.cleaned(data)  # they may quote a host
    return subscription.notifications.create(event=event, summary=summary, data=data, due_at=timezone.now())
