"""Stores the steps of new runs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.db import connection
from django.utils.text import Truncator

from provisioning.engine.models import Run, RunStep
from provisioning.engine.step import Step

LONGEST_TITLE = 200


class _Row(NamedTuple):
    name: str
    title: str
    other_node: int | None  # None for a step on the run's own node
    irreversible: bool
    repeats: bool

    @classmethod
    def of(cls, step: Step[Any], run: Run) -> "_Row":
        other_node = step.node.pk if step.node and step.node.pk != run.node_id else None
        repeats = step.repeats_on_resume or step.always_runs
        return cls(step.name, step.title, other_node, step.irreversible, repeats)

    def model(self, run: Run) -> RunStep:
        return RunStep(
            run=run,
            name=self.name,
            title=Truncator(self.title).chars(LONGEST_TITLE),
            node_id=self.other_node or run.node_id,
            irreversible=self.irreversible,
            repeats=self.repeats,
        )


def create(runs: Sequence[Run], steps_of: Callable[[Run], Sequence[Step[Any]]]) -> None:
    """Most runs of a batch have the same steps, so the database copies them from the first such run."""
    alike: dict[tuple[_Row, ...], list[Run]] = defaultdict(list)
    for run in runs:
        alike[tuple(_Row.of(step, run) for step in steps_of(run))].append(run)
    RunStep.objects.bulk_create(row.model(group[0]) for rows, group in alike.items() for row in rows)
    for original, *others in alike.values():
        if others:
            _copy(original, others)


def _copy(original: Run, others: list[Run]) -> None:
    """The ORM has no INSERT ... SELECT. Steps run in the order of their IDs, hence the ORDER BY."""
    own = ("id", "run_id", "node_id")
    same = [f'"{field.column}"' for field in RunStep._meta.concrete_fields if field.column not in own]
    statement = f"""
        INSERT INTO provisioning_runstep (run_id, node_id, {", ".join(same)})
        SELECT run.id,
               CASE WHEN step.node_id IS NULL OR step.node_id = %s THEN run.node_id ELSE step.node_id END,
               {", ".join(f"step.{column}" for column in same)}
        FROM provisioning_run run, provisioning_runstep step
        WHERE step.run_id = %s AND run.id IN ({", ".join(["%s"] * len(others))})
        ORDER BY run.id, step.id
    """
    with connection.cursor() as cursor:
        cursor.execute(statement, [original.node_id, original.pk, *(run.pk for run in others)])
