"""Events for subscribers. Each is stored in the transaction that it tells of."""

from typing import Any

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from controlplane.installation import public_url
from nodes.models import Cluster, Node
from provisioning.engine.models import Run, RunState
from provisioning.webhooks.models import Event, Notification, Subscription


def run_ended(run: Run, **_: Any) -> None:
    """A batch speaks for its nodes."""
    if run.parent_id is None:
        event = Event.RUN_FAILED if run.state == RunState.FAILED else Event.RUN_FINISHED
        summary = f"Run {run.pk}, {run.title}: {run.state}. {run.error or ''}".strip()
        data = {name: getattr(run, name) for name in ("workflow", "subject", "state", "changed", "error")}
        _announce(event, run, run.cluster_id, summary, data | {"requested_by": run.requested_by})


def drift_found(node: Node, what: str, run: Run) -> None:
    _announce(
        Event.DRIFT_FOUND,
        run,
        node.cluster_id,
        f"{node} has drifted. {what}",
        {"node": node.name, "drift": what},
    )


def _announce(event: Event, run: Run, cluster_id: int | None, summary: str, data: dict[str, Any]) -> None:
    wanted = Subscription.objects.filter(Q(cluster=None) | Q(cluster=cluster_id), enabled=True).only("events")
    if subscriptions := [one for one in wanted if event in one.events]:
        cluster = Cluster.objects.filter(pk=cluster_id or 0).values_list("name", flat=True).first()
        about = {"run": run.pk, "cluster": cluster, "url": public_url() + reverse("run", args=[run.pk])}
        for subscription in subscriptions:
            queue(subscription, event, summary, about | data)


def queue(subscription: Subscription, event: str, summary: str, data: dict[str, Any]) -> Notification:
    return subscription.notifications.create(event=event, summary=summary, data=data, due_at=timezone.now())
