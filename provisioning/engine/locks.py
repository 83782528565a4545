"""Locks allow one run at a time on a node or a cluster. A lock is a row that lasts until its run ends."""

from collections.abc import Collection, Mapping

from django.db import IntegrityError, models, transaction

from controlplane.errors import Conflict
from provisioning.engine.models import Lock, Run, RunStep


def key(item: models.Model) -> str:
    return f"{item._meta.model_name}:{item.pk}"


def holder(item: models.Model) -> Run | None:
    return Run.objects.filter(locks__key=key(item)).first()


def first_locked(items: Collection[models.Model]) -> models.Model | None:
    keys = set(Lock.objects.filter(key__in=[key(item) for item in items]).values_list("key", flat=True))
    return next((item for item in items if key(item) in keys), None)


def locked_node_ids(*, except_by: Run | None = None) -> set[int]:
    keys = Lock.objects.exclude(run=except_by).filter(key__startswith="node:").values_list("key", flat=True)
    return {int(key.removeprefix("node:")) for key in keys}


def busy(item: models.Model, run: Run | None) -> Conflict:
    return Conflict(
        f"{item} is busy with {run or 'a run that has just ended'}.",
        "Wait for that run to end, or cancel it.",
        field="nodes",
        run=run.pk if run else None,
    )


def take(wanted: Mapping[models.Model, Run]) -> None:
    """Take all of the locks or none. They are taken in a fixed order, so two callers cannot deadlock."""
    locks = sorted((Lock(key=key(item), run=run) for item, run in wanted.items()), key=lambda lock: lock.key)
    try:
        with transaction.atomic():
            Lock.objects.bulk_create(locks)
    except IntegrityError:
        taken = first_locked(wanted) or next(iter(wanted))
        raise busy(taken, holder(taken)) from None


def release(*runs: Run) -> None:
    """Release the locks of these runs.

    A run that has locked a cluster does not lock the hosts that are held by runs queued behind it. If one of
    those runs ends first, its locks on these hosts pass to the run that has the cluster.
    """
    held = Lock.objects.filter(run__in=runs)
    # This waits for any run that is deciding right now to skip these locks.
    keys = list(held.order_by("key").select_for_update().values_list("key", flat=True))
    if node_ids := [int(key.removeprefix("node:")) for key in keys if key.startswith("node:")]:
        with_cluster = Lock.objects.filter(key__startswith="cluster:").exclude(run__in=runs)
        steps = RunStep.objects.filter(run__in=list(with_cluster.values_list("run", flat=True)))
        for node_id, heir in set(steps.filter(node__in=node_ids).values_list("node", "run")):
            held.filter(key=f"node:{node_id}").update(run=heir)
    if keys:
        held.delete()
