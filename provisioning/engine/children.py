"""Queries about a batch's child runs. None loads all of them, because the batch asks after each child."""

from collections import Counter
from collections.abc import Collection

from django.db.models import Case, Q, QuerySet, TextField, Value, When
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce
from django.utils import timezone

from provisioning.engine.models import UNFINISHED, Run, RunState

# A held child that has had a turn: its node was offline, or its maintenance window was closed.
DEFERRED = Q(held=True, state=RunState.WAITING)

_NAMES_NO_POOL = Q(params__pool__isnull=True) | Q(params__pool="")
_POOL = Case(
    When(_NAMES_NO_POOL, then=Coalesce("node__pool", Value(""))),
    default=KT("params__pool"),
    output_field=TextField(),
)


def runs_with_steps(run: Run) -> QuerySet[Run]:
    """Return a batch's child runs, or the run itself if it is not a batch."""
    return (run.children.all() if run.is_batch else Run.objects.filter(pk=run.pk)).order_by("id")


def count_ended(children: QuerySet[Run]) -> tuple[int, int]:
    """Return how many of the children have ended, and how many there are."""
    total = children.count()
    return total - children.filter(state__in=UNFINISHED).count(), total


def active_by_pool(children: QuerySet[Run]) -> Counter[str]:
    active = children.filter(state__in=UNFINISHED, held=False)
    return Counter(active.annotate(pool=_POOL).values_list("pool", flat=True))


def next_to_start(children: QuerySet[Run], full_pools: Collection[str]) -> tuple[int, str] | None:
    """Return a held child's ID and pool. Nodes that have not been tried go before deferred ones."""
    held = children.filter(held=True).annotate(pool=_POOL).exclude(pool__in=full_pools)
    in_order = held.order_by("id").values_list("pk", "pool")
    is_due = Q(wake_at=None) | Q(wake_at__lte=timezone.now())
    return in_order.filter(state=RunState.QUEUED).first() or in_order.filter(DEFERRED, is_due).first()
