"""The steps that start a `reconnect` batch for a recovered cluster's workers, and wait for it."""

from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from controlplane.audit.events import record
from controlplane.errors import Conflict, some_of
from nodes.models import Node
from provisioning.engine import locks
from provisioning.engine.changes import Change
from provisioning.engine.models import STOPPED, Run, RunState
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.runs import actions
from provisioning.steps.base.context import Context, Step
from provisioning.workflows.reconnect import Reconnect

PATIENCE = timedelta(days=30)  # after this, `check` finds a node that returns, and `repair` moves it
A_DAY = 24 * 3600  # every wait of a worker's run has its own deadline


def _batch(ctx: Context) -> Run | None:
    return ctx.run.parts.order_by("id").first()


def _workers(ctx: Context) -> list[Node]:
    workflow = Reconnect()
    return [one for one in workflow.for_cluster(workflow.parse({}), ctx.cluster) if isinstance(one, Node)]


class StartReconnect(Step):
    name = "reconnect-workers"
    title = "Start reconnecting the workers"
    irreversible = point_of_no_return = True

    def __init__(self, *, adopts_workers: bool) -> None:
        self.adopts_workers = adopts_workers

    def check(self, ctx: Context) -> Verdict:
        if "busy" in ctx.saved:
            busy = some_of(ctx.saved["busy"], 10)
            return Done(busy and f"Other runs hold {busy}. Run `reconnect` on these nodes afterwards.")
        workers = _workers(ctx)
        if not (workers or (ctx.planning and self.adopts_workers)):
            return Done()
        report = (
            "If the endpoint has moved, each kubelet, YurtHub and kube-proxy restarts, but no other pod. "
            "A node that is offline follows when it returns.\n"
        )
        says = "Run `reconnect` on {target}."
        changes = [Change("run-workflow", one.name, Reconnect.name, says=says) for one in workers]
        unknown = Change("reconnect-workers", says="Run `reconnect` on the snapshot's workers.")
        return Needed([unknown] if self.adopts_workers else changes, report=report)

    def apply(self, ctx: Context) -> None:
        workflow, params = Reconnect(), {"timeout": ctx.timeout}
        with ctx.lease.exclusive():
            workers, locked = _workers(ctx), locks.locked_node_ids()
            specs = [workflow.spec_for(params, [one], ctx.cluster) for one in workers if one.pk not in locked]
            if specs:
                until, actor = timezone.now() + PATIENCE, ctx.run.actor
                batch = actions.create(
                    workflow, specs, actor, rules=workflow.batch_rules, defer_until=until, part_of=ctx.run
                )
                record(
                    actor, "run.start", batch, after={"workflow": workflow.name, "cluster": ctx.cluster.name}
                )
            ctx.save(busy=[one.name for one in workers if one.pk in locked])


class WorkersAreBack(Step):
    name = "workers-back"
    title = "Wait for the workers that are online"
    makes_changes = False
    depends_on = [StartReconnect]

    def check(self, ctx: Context) -> Verdict:
        batch = None if ctx.planning else _batch(ctx)
        if batch is None:
            return Done()
        open_runs = list(batch.children.exclude(state=RunState.SUCCEEDED).filter(passed_over=""))
        offline = {*ctx.saved.get("offline", ()), *(one.pk for one in open_runs if _is_deferred(one))}
        excused = offline | set(ctx.saved.get("overtaken", ()))
        if pending := [one for one in open_runs if one.pk not in excused]:
            return Needed(found=(pending, sorted(offline)))
        names = some_of([one.subject for one in open_runs if one.pk in offline], 10)
        days = PATIENCE.days
        return Done(names and f"These nodes are offline: {names}. Run {batch.pk} waits {days} days for them.")

    def apply(self, ctx: Context, pending: list[Run], offline: list[int]) -> None:
        stopped = [one for one in pending if one.state in STOPPED]
        if ctx.saved.get("resumed_in") != ctx.attempt.pk and ctx.run.resumed_by:
            with ctx.lease.exclusive():
                overtaken = [one.pk for one in stopped if not _resume(ctx, one)]
                ctx.save(resumed_in=ctx.attempt.pk, overtaken=overtaken)
        elif len(stopped) == len(pending):
            first = stopped[0]
            raise Failure(
                f"{len(stopped)} of the workers did not reconnect. On {first.subject} (run {first.pk}): "
                f"{first.error or 'The run was cancelled.'}",
                "Fix or reset those workers, then resume this run. Until then, no node's pods are evicted.",
            )
        ctx.save(offline=offline)
        raise Wait("the workers to reconnect", A_DAY, "Resume this run.", every=2)


def _is_deferred(run: Run) -> bool:
    return run.held and run.state == RunState.WAITING


def _resume(ctx: Context, run: Run) -> bool:
    """Return False if the worker has been deleted, or if another run has changed it."""
    with suppress(Conflict):
        actions.resume(run, actor=ctx.run.actor)
        return True
    return False
