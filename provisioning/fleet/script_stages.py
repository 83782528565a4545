"""What a fleet file's scripts add to an apply."""

from collections.abc import Iterator, Sequence, Set

from nodes import desired
from nodes.imports.planning import Plan
from nodes.models import JOINED, NodeRole
from provisioning.fleet.scope import Stage
from provisioning.fleet.stages import in_batches
from provisioning.steps.drift.aspects import SCRIPTS

RUN_SCRIPTS = ("join", "provision", "upgrade", "reset", "deprovision")


def runs(plan: Plan, leaving: Set[str]) -> Iterator[Stage]:
    """Run a script whose check must hold, on the joined nodes where that may have stopped being so."""
    relabelled = {
        one.item.name: one.fields["labels"] for one in plan.changes["nodes"] if "labels" in one.fields
    }
    for change in plan.changes["scripts"]:
        script = desired.edited(change.item, change.fields)
        if not (script.is_desired_state and script.cluster.pk):
            continue
        drifted = set(
            script.cluster.drift.filter(aspect=SCRIPTS, accepted=False).values_list("node__name", flat=True)
        )
        joined = script.cluster.nodes.filter(state__in=JOINED).exclude(role=NodeRole.ETCD).order_by("name")
        due = [
            name
            for name, labels in joined.values_list("name", "labels")
            if name not in leaving
            and script.selects(relabelled.get(name, labels))
            and (change.fields or name in drifted or not script.selects(labels))
        ]
        for names in in_batches(due):
            yield Stage(
                title=f"Run the script {script}",
                workflow="run-script",
                cluster=script.cluster.name,
                nodes=names,
                params={"script": script.name},
                destructive=True,
                forecast={
                    name: f"Run the script {script} on {name}, unless its check passes." for name in names
                },
            )


def as_forecasts(plan: Plan, stages: Sequence[Stage]) -> list[Stage]:
    """A stage cannot have a plan of its own before the scripts that it will run are in the inventory."""
    edited = [one for one in plan.changes["scripts"] if one.fields]
    clusters = {str(cluster) for one in edited for cluster in (one.item.cluster, one.fields.get("cluster"))}

    def forecast(stage: Stage) -> Stage:
        names = stage.nodes or stage.hardware or [""]
        says = {
            name: f"Run `{stage.workflow}` on {name or stage.cluster}, with the file's scripts."
            for name in names
        }
        is_unknown = stage.cluster in clusters and stage.workflow in RUN_SCRIPTS and not stage.forecast
        return stage.model_copy(update={"forecast": says}) if is_unknown else stage

    return list(map(forecast, stages))
