"""Reading whether a node is Ready."""

from contextlib import suppress

from nodes.models import JOINED, NodeRole
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.steps import membership
from provisioning.steps.context import Context, Step
from provisioning.steps.drift.reaching import is_passed_over, other_run
from provisioning.steps.observations import Readiness
from provisioning.webhooks import announcements


def read(ctx: Context) -> Readiness | None:
    """None for a host that has no Node to ask about. The host itself need not answer."""
    node, facts = ctx.node, ctx.seen.get(ctx.node.pk)
    is_joined = membership.is_joined(facts) if facts else node.state in JOINED
    in_cluster = node.cluster_id and node.cluster_id == ctx.run.cluster_id and ctx.cluster.admin_certificate
    if node.role == NodeRole.ETCD or not (is_joined and in_cluster):
        return None
    if node.pk not in ctx.readiness:
        with suppress(Failure):  # the context keeps the cause
            ctx.node_object()
    found = ctx.readiness[node.pk]
    if facts and (found.ready or (found.error and node.is_member)):
        ctx.readiness[node.pk] = Readiness.of_stopped_kubelet(facts) or found
    return ctx.readiness[node.pk]


class ReadReadiness(Step):
    name = "readiness"
    title = "Read whether the Node is Ready"
    changes = False
    always = repeats = True

    def check(self, ctx: Context) -> Verdict:
        found = None if ctx.lease.cancel_requested else read(ctx)
        if found is None:
            return Done()
        if found.error:
            return Done(f"The readiness of {ctx.node} is unknown. {found.error}")
        if found.ready is None:
            return Done(f"{ctx.cluster} has no Node named {ctx.node.kubernetes_name}.")
        return Done() if found.ready else Done(f"{ctx.node} is NotReady: {found.message}")


class ExpectReady(ReadReadiness):
    """For `check`. A NotReady node is not as desired, but that can be neither repaired nor accepted."""

    changes = True

    def check(self, ctx: Context) -> Verdict:
        if other_run(ctx):
            return Done()
        verdict, found = super().check(ctx), ctx.readiness.get(ctx.node.pk)
        if not (verdict.warning and found and found.ready is False) or is_passed_over(ctx):
            return verdict
        if ctx.node.ready is not False and not ctx.planning:
            with ctx.lease.fenced():
                announcements.drift_found(ctx.node, f"It is NotReady: {found.message}", ctx.run)
        says = "{target} is NotReady: {note}"
        return Needed([Change("not-ready", ctx.node.name, says=says, note=found.message)], verdict.warning)
