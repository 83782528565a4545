"""Queuing notifications for subscribers. Each is stored in the same transaction as the event it reports."""

from collections import defaultdict
from typing import Any

from django.db.models import Q
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone

from controlplane import storable
from controlplane.errors import some_of
from controlplane.installation import public_url
from nodes.models import Cluster, Node
from provisioning.engine.models import SCHEDULER, Run, RunState
from provisioning.webhooks.models import Event, Notification, Subscription

LISTED = 20


def run_ended(run: Run, **_: Any) -> None:
    """Announce a finished run, unless it is part of another run or is a scheduled run that succeeded."""
    if not (run.parent_id or run.part_of_id) and (run.requested_by, run.state) != (
        SCHEDULER,
        RunState.SUCCEEDED,
    ):
        summary = f"Run {run.pk}, {run.title}: {run.state}. {run.error or ''}".strip()
        data = {name: getattr(run, name) for name in ("workflow", "subject", "state", "changed", "error")}
        announce(_ending(run.state), run, run.cluster_id, summary, data | {"requested_by": run.requested_by})
        if run.is_batch and run.cluster_id is None:
            _announce_each_clusters_part(run)


def _ending(state: str) -> Event:
    return Event.RUN_FAILED if state == RunState.FAILED else Event.RUN_FINISHED


def _announce_each_clusters_part(batch: Run) -> None:
    parts: dict[int | None, list[Run]] = defaultdict(list)
    for child in batch.children.annotate(home=Coalesce("cluster", "node__cluster")).order_by("id"):
        parts[child.home].append(child)
    for cluster_id, children in parts.items():
        if cluster_id:
            _announce_part(batch, cluster_id, children)


def _announce_part(batch: Run, cluster_id: int, children: list[Run]) -> None:
    """Announce one cluster's part of a batch, without the batch's size, error or notes on other clusters."""
    failed = [child for child in children if child.state == RunState.FAILED]
    cancelled = [child for child in children if child.state == RunState.CANCELLED]
    state = batch.state if failed or cancelled else RunState.SUCCEEDED
    subject = f"{len(children)} nodes" if children[1:] else children[0].subject
    error = " ".join(
        f"{outcome}: {some_of([child.subject for child in runs], 10)}."
        for outcome, runs in (("Failed", failed), ("Cancelled", cancelled))
        if runs
    )
    ordered = list(dict.fromkeys([*failed, *cancelled, *children]))
    data = {
        "run": batch.pk,
        "workflow": batch.workflow,
        "subject": subject,
        "state": state,
        "changed": any(child.changed for child in children),
        "error": error if state == RunState.FAILED else None,
        "requested_by": batch.requested_by,
        "nodes": [
            {"name": child.subject, "run": child.pk, "state": child.state, "error": child.error}
            for child in ordered[:LISTED]
        ],
    }
    summary = f"Run {batch.pk}, {batch.activity} {subject}: {state}. {error}".strip()
    # The link points to a node's run, because a user with a role in only one cluster cannot open the batch.
    announce(_ending(state), ordered[0], cluster_id, summary, data, to_global=False)


def drift_found(node: Node | Cluster, what: str, run: Run) -> None:
    cluster_id, name = (node.cluster_id, node.name) if isinstance(node, Node) else (node.pk, None)
    announce(Event.DRIFT_FOUND, run, cluster_id, f"{node} has drifted. {what}", {"node": name, "drift": what})


def announce(
    event: Event,
    run: Run | None,
    cluster_id: int | None,
    summary: str,
    data: dict[str, Any],
    *,
    to_global: bool = True,
) -> None:
    audience = Q(cluster=cluster_id) | (Q(cluster=None) if to_global else Q())
    wanted = Subscription.objects.filter(audience, enabled=True).only("events")
    if subscriptions := [one for one in wanted if event in one.events]:
        cluster = Cluster.objects.filter(pk=cluster_id or 0).values_list("name", flat=True).first()
        page = reverse("run", args=[run.pk]) if run else reverse("cluster:show", args=[cluster])
        about = {"run": run and run.pk, "cluster": cluster, "url": public_url() + page}
        for subscription in subscriptions:
            queue(subscription, event, summary, about | data)


def queue(subscription: Subscription, event: str, summary: str, data: dict[str, Any]) -> Notification:
    summary, data = storable.cleaned(summary), storable.cleaned(data)  # they may contain a host's output
    return subscription.notifications.create(event=event, summary=summary, data=data, due_at=timezone.now())
