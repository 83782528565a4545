"""The workflow `apply`. It is not in `workflows/`, because its steps start runs."""

from pydantic import Field

from controlplane.accounts.access import Principal
from controlplane.errors import Refusal
from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.engine.rollback import Rollback
from provisioning.engine.step_lists import only_if
from provisioning.fleet.inventory_steps import RemoveItems, TakeTurn, WriteAgain, WriteInventory
from provisioning.fleet.scope import ApplyScope
from provisioning.fleet.stage_step import RunStage
from provisioning.steps.base.context import Step
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.request import RunRequest, RunSpec
from provisioning.workflows.base.targets import Targets
from provisioning.workflows.base.workflow import AnyWorkflow, Workflow


class ApplyParams(Params):
    prune: bool = Field(False, description="Also remove what the file owns and no longer lists.")
    max_removals: int | None = Field(
        None,
        ge=0,
        description="How many nodes `prune` may remove. The default is a quarter of the file's nodes.",
    )


class AFile(Targets):
    name = "file"
    form_fields = ()

    def resolve(
        self, workflow: AnyWorkflow, request: RunRequest, cluster: Cluster | None, user: Principal
    ) -> list[RunSpec]:
        raise Refusal(
            "`apply` needs a file.", "Use `nodeyard apply FILE`, or POST to applies/.", field="workflow"
        )

    def deleted_target(self, run: Run) -> str | None:
        return ""


class Apply(Workflow[ApplyParams, ApplyScope]):
    """Make a fleet file real: update the inventory, then create or adopt clusters, provision, join,
    configure, install add-ons and upgrade.
    """

    name = "apply"
    params = ApplyParams
    scope = ApplyScope
    targets = AFile()
    needs_cluster = False
    needs_global_role = needs_global_admin = destructive = True

    def steps(self, params: ApplyParams, scope: ApplyScope, run: Run) -> list[Step]:
        stages = [RunStage(stage, number) for number, stage in enumerate(scope.stages, 1)]
        additions, others = stages[: len(scope.additions)], stages[len(scope.additions) :]
        return [
            TakeTurn(),
            WriteInventory(scope),
            *additions,
            *only_if(additions, WriteAgain(scope, additions)),
            *others,
            *only_if(scope.removals or scope.released, RemoveItems(scope)),
        ]

    def is_destructive(self, run: Run) -> bool:
        scope = ApplyScope.load(run.scope)
        return bool(scope.removals) or any(stage.destructive for stage in scope.stages)

    def other_clusters(self, run: Run) -> list[str]:
        return [stage.cluster for stage in ApplyScope.load(run.scope).stages if stage.destructive]

    def rollback(self, run: Run) -> Rollback:
        return Rollback(left=["To go back, apply the earlier version of the file."])
