"""Fixes which of a site's scripts a run has, when the run is created."""

from collections.abc import Sequence
from functools import cache

from controlplane.errors import Conflict
from provisioning.engine.models import Run
from provisioning.steps.site_scripts.points import ScriptVersion
from provisioning.workflows.base.workflow import AnyWorkflow


def add_to_scopes(workflow: AnyWorkflow, runs: Sequence[Run]) -> None:
    """Raise a Conflict if a run would have other scripts than its plan."""
    of_cluster = cache(ScriptVersion.of_cluster)
    for run in runs:
        scripts = [one.model_dump() for one in workflow.scripts_of(run, of_cluster(run.cluster_id))]
        if run.from_plan and scripts != run.scope.get("scripts", []):
            cause = f"The scripts of {run.cluster} have changed since the plan was made."
            raise Conflict(cause, "Make a new plan.", field="from_plan")
        if scripts or "scripts" in run.scope:  # a rollback starts with the scope of the run that it undoes
            run.scope = run.scope | {"scripts": scripts}
