"""The placeholders that say where in a workflow's list of steps a site's scripts run."""

from collections.abc import Callable, Mapping

import pydantic

from nodes.models import Point, Script
from provisioning.engine.models import RunStep, StepState
from provisioning.engine.step import StepRef, names_of
from provisioning.state import membership
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.step_groups import JoinsCluster


class ScriptVersion(pydantic.BaseModel, frozen=True):
    """A script as it was when a run was requested. It is stored in the run's scope."""

    id: int
    name: str
    digest: str
    when: list[str]
    is_desired_state: bool

    @classmethod
    def of_cluster(cls, cluster_id: int | None) -> list["ScriptVersion"]:
        scripts = Script.objects.filter(cluster=cluster_id).order_by("name") if cluster_id else ()
        return [cls.model_validate(one, from_attributes=True) for one in scripts]


class ScriptsAt(Step):
    """Stands for a step for each of the cluster's scripts that run at this point."""

    labels: Mapping[str, str] | None = None  # for a node that does not have its labels in the inventory yet

    def __init__(self, point: str, is_due: Callable[[Context], bool] = lambda _: True) -> None:
        self.point, self._is_due = point, is_due
        self.name = self.title = f"{point}-script"

    def includes(self, script: ScriptVersion) -> bool:
        return self.point in script.when

    def is_due(self, ctx: Context, script: Script) -> bool:
        return self._is_due(ctx)


class BeforeJoin(ScriptsAt):
    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        super().__init__(Point.BEFORE_JOIN.value)
        self.labels = labels

    def is_due(self, ctx: Context, script: Script) -> bool:
        return bool(script.check_text) or not membership.is_joined(ctx.facts)


class AfterJoin(ScriptsAt):
    def __init__(self, labels: Mapping[str, str] | None = None, join: StepRef = JoinsCluster) -> None:
        super().__init__(Point.AFTER_JOIN.value)
        self.labels, self.join = labels, join

    def is_due(self, ctx: Context, script: Script) -> bool:
        is_joined_now = ctx.will_change(self.join) or ctx.has_changed(self.join)
        return bool(script.check_text) or is_joined_now or self._is_left_over(ctx)

    def _is_left_over(self, ctx: Context) -> bool:
        """Whether the run that joined the node stopped before this script had succeeded."""
        on_node = RunStep.objects.filter(node=ctx.node, run__plan=False).exclude(run=ctx.run)
        names = "|".join(names_of([self.join]))
        if not (join := on_node.filter(changed=True, name__regex=rf"^({names})(\.|$)").last()):
            return False
        own = ctx.step.name.partition(".")[0]
        since = on_node.filter(run__gte=join.run_id, name__regex=rf"^{own}(\.|$)")
        return since.filter(run=join.run_id).exists() and not since.filter(state=StepState.SUCCEEDED).exists()


class DesiredScripts(ScriptsAt):
    """The scripts whose checks must hold on a joined node."""

    def __init__(self) -> None:
        super().__init__("drift")

    def includes(self, script: ScriptVersion) -> bool:
        return script.is_desired_state


class NamedScript(ScriptsAt):
    def __init__(self, script_name: str) -> None:
        super().__init__("on-request")
        self.script_name = script_name

    def includes(self, script: ScriptVersion) -> bool:
        return script.name == self.script_name
