"""The step that starts one stage of an apply as a run of its own, and waits for that run."""

from typing import Any

from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from controlplane.accounts.access import SYSTEM
from controlplane.audit.events import record
from controlplane.errors import some_of
from nodes.desired import edited
from nodes.models import JOINED, Cluster, Mode, Node
from provisioning.engine.changes import Change
from provisioning.engine.models import UNFINISHED, PassedOver, Run, RunState
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure, PlanOutdated
from provisioning.fleet.scope import Stage
from provisioning.runs import actions, plan_requests, requests
from provisioning.runs.ended_runs import has_outdated_plan
from provisioning.steps.base.context import Context, Step
from provisioning.workflows import WORKFLOWS, configure
from provisioning.workflows.base.on_members import vital_first
from provisioning.workflows.base.request import RunRequest, RunSpec
from provisioning.workflows.base.shared_reads import sharing_reads

NO_DEADLINE = 365 * 24 * 3600  # every wait of the part has its own


class RunStage(Step):
    """In a plan, the stage is planned too, unless it has a forecast. That plan then binds the stage's run."""

    irreversible = True

    def __init__(self, stage: Stage, number: int) -> None:
        self.stage, self.name, self.title = stage, f"{stage.workflow}-{number}", stage.title
        self.workflow = WORKFLOWS[stage.workflow]

    def _part(self, run: Run | None) -> Run | None:
        saved: Any = run and run.steps.filter(name=self.name).values_list("outputs", flat=True).first()
        return run.parts.filter(pk=saved.get("part", 0)).first() if run and saved else None

    def _forecast(self) -> list[Change]:
        stage = self.stage
        return [
            Change(
                "run-workflow", name, stage.workflow, sentence, says="{new}", destructive=stage.destructive
            )
            for name, sentence in stage.forecast.items()
        ]

    def check(self, ctx: Context) -> Verdict:
        if ctx.run.plan and not self.stage.forecast:
            return self._planned(ctx)
        part = self._part(ctx.run)
        if part and part.state == RunState.SUCCEEDED and not _missed(part):
            return Done(" ".join(part.notes), changed_nothing=not part.changed)
        plan = self._part(ctx.run.from_plan)
        if part is None and not ctx.planning and not (plan or self._specs(ctx)):
            return Done()
        return Needed(self._forecast(), found=(part,))

    def _planned(self, ctx: Context) -> Verdict:
        part = self._part(ctx.run) or self._start(ctx)
        if not part.is_finished:
            raise Wait(f"plan {part.pk}", NO_DEADLINE, "Make a new plan.", every=1)
        if part.state != RunState.SUCCEEDED or _missed(part):
            raise _failure(part, "Then make a new plan.")
        is_deferred = part.children.exclude(passed_over="").exists()
        return Needed(report=f"Plan {part.pk} has the changes.\n") if part.changed or is_deferred else Done()

    def apply(self, ctx: Context, part: Run | None) -> None:
        part = part or self._start(ctx)
        if part.is_finished and ctx.saved["attempt"] == ctx.attempt.number:
            raise _failure(part, "Then resume this run.")
        if part.is_finished:  # this run has been resumed
            with ctx.lease.exclusive():
                actions.resume(part, actor=ctx.run.actor)
                part.children.filter(state__in=UNFINISHED).update(defer_until=Now())
                ctx.save(attempt=ctx.attempt.number)
        raise Wait(f"run {part.pk} to end", NO_DEADLINE, "Resume this run.", every=2)

    def _request(self, ctx: Context) -> RunRequest:
        stage, nodes = self.stage, self.stage.nodes
        if stage.workflow == "join":  # `adopt` may have found them in the cluster
            joined = {node.name for node in Node.objects.filter(name__in=nodes) if node.is_member}
            nodes = [name for name in nodes if name not in joined]
        return RunRequest(
            workflow=stage.workflow,
            nodes=nodes,
            hardware=stage.hardware,
            cluster=stage.cluster,
            params={"timeout": ctx.timeout} | stage.params,
            overrides=stage.overrides,
            parallelism=stage.parallelism,
        )

    def _specs(self, ctx: Context) -> list[RunSpec]:
        stage, request = self.stage, self._request(ctx)
        if stage.workflow == "configure":
            with sharing_reads():
                return self._configure_specs(ctx, request)
        if stage.workflow == "add-ons":
            cluster = edited(Cluster.objects.get(name=stage.cluster), stage.cluster_edits)
            return [self.workflow.spec_for(request.params, [], cluster)]
        if stage.nodes and not request.nodes:
            return []
        return requests.specs_for(request, self.workflow, SYSTEM)

    def _configure_specs(self, ctx: Context, request: RunRequest) -> list[RunSpec]:
        """A plan is made before the inventory has the file's values, so it is given them."""
        stage, cluster = self.stage, Cluster.objects.get(name=self.stage.cluster)
        named = Q(name__in=stage.nodes) | Q(hardware__name__in=stage.hardware)
        params, specs = self.workflow.parse(request.params).model_dump(), []
        for node in vital_first(cluster.nodes.filter(named, state__in=JOINED).order_by("name")):
            edits = (stage.node_edits.get(node.name, {}), stage.cluster_edits) if ctx.run.plan else ({}, {})
            scope = configure.scope_for(node, cluster, *edits, records=False)
            specs.append(RunSpec(node, cluster, params, scope=scope.stored()))
        return specs

    def _start(self, ctx: Context) -> Run:
        plan, request, attempt = self._part(ctx.run.from_plan), self._request(ctx), ctx.attempt.number
        with ctx.lease.exclusive():
            specs = plan_requests.specs_from(plan, RunRequest(), SYSTEM) if plan else self._specs(ctx)
            if not specs:
                raise PlanOutdated("The nodes of this step have left their cluster.", "Apply the file again.")
            is_batch = self.workflow.targets.makes_batches
            part = actions.create(
                self.workflow,
                specs,
                ctx.run.actor,
                rules=requests.rules_for(request, self.workflow, specs, plan) if is_batch else None,
                plan=ctx.run.plan,
                defer_until=timezone.now(),  # an offline node gets one attempt, and holds up nobody
                overrides_window=Run.objects.filter(pk=ctx.run.pk, overrides_window=True).exists(),
                from_plan=plan,
                part_of=ctx.run,
            )
            record(ctx.run.actor, "run.plan" if part.plan else "run.start", part, after=request.given)
            ctx.save(part=part.pk, attempt=attempt)
        return part


def _missed(part: Run) -> list[Run]:
    """Return the runs that were skipped for being offline, although only an edge node is expected to be."""
    skipped = part.children.filter(passed_over=PassedOver.OFFLINE)
    return list(skipped.exclude(Q(node__mode=Mode.EDGE) | Q(node__state=Mode.EDGE)))


def _failure(part: Run, then: str) -> Failure:
    failed = [one for one in part.members() if one.problems and not one.passed_over]
    if not failed:
        names = some_of([one.subject for one in _missed(part)], 5)
        cause = f"These nodes are unreachable: {names}." if names else f"Run {part.pk} was cancelled."
        return Failure(cause, f"{'Check their addresses and power. ' * bool(names)}{then}")
    first = failed[0].problems[0]
    more = f" {len(failed) - 1} more failed: see run {part.pk}." * (len(failed) > 1)
    cause = f"{failed[0].workflow} failed on {failed[0].subject} (run {failed[0].pk}). {first['cause']}{more}"
    if has_outdated_plan(failed[0]):
        return PlanOutdated(cause, "Plan or apply the file again.")
    return Failure(
        cause,
        f"{first['remedy']} If the file has a mistake, correct it and apply it again. "
        "A field that you only delete from the file keeps its value.",
    )
