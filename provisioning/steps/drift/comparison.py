"""The steps of `check` and `repair` that compare a node or a cluster with its desired state."""

from collections.abc import Sequence
from dataclasses import dataclass

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, needs
from provisioning.errors import Transient
from provisioning.state import membership
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.drift import aspects
from provisioning.steps.drift.findings import Finding, find, find_on_host, store, unaccepted
from provisioning.steps.drift.reachability import awaits_join, is_skipped, other_run


@dataclass(frozen=True)
class Comparison:
    findings: list[Finding]
    api_error: Transient | None = None  # if set, only the aspects that need no API server were compared
    among: Sequence[str] = ()  # the aspects that were compared, if not all


def _compare_host(ctx: Context, api_error: Transient | None = None) -> Comparison:
    return Comparison(find_on_host(ctx), api_error, aspects.WITHOUT_API)


class Compare(RecordingStep[Comparison | Verdict]):
    """`read` returns a verdict instead of a comparison if there is nothing to compare."""

    name = "compare"
    title = "Compare the observed state with the desired state"

    def read(self, ctx: Context) -> Comparison | Verdict:
        if is_skipped(ctx):
            return Done()
        if ctx.run.node_id and awaits_join(ctx.node) and not membership.is_joined(ctx.facts):
            # There is nothing to repair or accept, so it is not stored as drift.
            says = "Not joined yet: {target} is assigned to {new}. Run `join`."
            change = Change("not-joined", ctx.node.name, new=ctx.cluster.name, says=says)
            return Needed([change], str(change).strip())
        try:
            findings = find(ctx)
        except Transient as error:
            if ctx.planning or not ctx.run.node_id or other_run(ctx):
                raise
            return _compare_host(ctx, error)  # drift on the host may be why the API server is down
        if run := other_run(ctx):
            return Done(f"{ctx.run.subject} was not checked, because another run may be changing it ({run}).")
        return Comparison(findings)

    def record(self, ctx: Context, seen: Comparison | Verdict) -> None:
        if isinstance(seen, Comparison):
            store(ctx, seen.findings, among=seen.among)

    def judge(self, ctx: Context, seen: Comparison | Verdict) -> Verdict:
        if not isinstance(seen, Comparison):
            return seen
        drift = unaccepted(ctx, seen.findings)
        if seen.api_error and ctx.run.only_reads and drift:
            cause = f"The API server is unreachable, and {ctx.node} has drifted. {drift[0].aspect.title}."
            is_repairable = aspects.is_repairable(drift[0].aspect.name, drift[0].steps)
            repair = f"Run `repair` on {ctx.node} with host_only set to true."
            raise Transient(cause, repair if is_repairable else "`nodeyard list drift` has the details.")
        if seen.api_error:
            raise seen.api_error
        return needs(one.as_change("drift") for one in drift)


class CompareAgain(Compare):
    """Compares again after a repair, and warns if any drift remains."""

    makes_changes = False
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        if ctx.planning:
            return Done()
        ctx.forget_facts()
        if ctx.run.node_id and ctx.run.changed:
            facts = ctx.facts
            with ctx.lease.fenced():
                ctx.follow_own_changes(ctx.run.node_id, facts)
        left = super().check(ctx).diff
        return Done(self.warning(ctx, still_differs=bool(left)), left)

    def warning(self, ctx: Context, *, still_differs: bool) -> str:
        return (
            f"{ctx.run.subject} still differs from its desired state. Its drift has the details."
            if still_differs
            else ""
        )


class CompareHostAgain(CompareAgain):
    """Compares only the host, after a repair that must work without the API server."""

    def read(self, ctx: Context) -> Comparison:
        return _compare_host(ctx)

    def warning(self, ctx: Context, *, still_differs: bool) -> str:
        result = "still differs from its desired state" if still_differs else "has no drift left on its host"
        return (
            f"{ctx.node} {result}. Nodeyard did not contact the cluster. "
            "Run `check` when the API server is reachable."
        )
