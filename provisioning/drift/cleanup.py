"""Deleting the findings that a successful run has made obsolete."""

from typing import Any

from nodes.models import Node
from provisioning.certificates.models import Certificate
from provisioning.drift.models import Applied, Baseline, Drift
from provisioning.engine.models import Run, RunState


def after_run(run: Run, **_: Any) -> None:
    if run.state != RunState.SUCCEEDED or not run.changed or run.only_reads:
        return
    hosts = Node.objects.filter(pk__in=run.steps.filter(changed=True).values("node"))
    if gone := list(hosts.filter(cluster=None).values_list("pk", flat=True)):
        for model in (Applied, Baseline, Certificate, Drift):
            model.objects.filter(node__in=gone).delete()
        Node.objects.filter(pk__in=gone).update(unchecked_edits="")
    # These end with a new comparison, so their findings are already up to date.
    is_compared = run.workflow in ("repair", "configure")
    for drift in Drift.objects.filter(node=run.node_id) if run.node_id and not is_compared else ():
        if run.steps.filter(name__in=drift.steps).count() == len(drift.steps):
            drift.delete()
