"""Steps of `check` that test whether a node is reachable and Ready.

`check` skips a host that another run is changing, and an edge node that is offline.
"""

from contextlib import suppress
from dataclasses import replace

from django.utils import timezone

from nodes.models import JOINED, Mode, Node, NodeRole
from provisioning.drift.models import Baseline
from provisioning.engine import locks
from provisioning.engine.changes import Change
from provisioning.engine.models import Run
from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure, Unreachable
from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context, Step
from provisioning.steps.diagnosis import explain
from provisioning.steps.node.readiness import ReadReadiness


def other_run(ctx: Context) -> Run | None:
    """Return another run that may be changing, or has just changed, what this read-only run checks."""
    if not ctx.run.only_reads:
        return None
    others = Run.objects.filter(only_reads=False, plan=False)
    if ctx.run.node_id:
        changed = others.filter(steps__node=ctx.run.node_id, steps__changed=True)
        return locks.holder(ctx.node) or changed.filter(finished_at__gt=ctx.run.started_at).first()
    holder = locks.holder(ctx.cluster)
    return holder if holder and holder.steps.filter(changed=True).exclude(node=None).exists() else None


def awaits_join(node: Node) -> bool:
    """Return whether the node is assigned to a cluster, but shows no sign of ever having joined it."""
    if node.cluster_id is None or node.role == NodeRole.ETCD or node.state in JOINED:
        return False
    of_k3s = node.certificates.filter(name__endswith="/client-kubelet.crt")  # k3s nodes have no baseline
    traces = (Baseline.objects.filter(node=node), of_k3s, node.drift, node.etcd_members)
    return not any(rows.exists() for rows in traces)


def is_skipped(ctx: Context) -> bool:
    return ctx.has_warned(Reach)


class Reach(Step):
    """Connects to the host. An unreachable host costs one timeout, and is not tried until the next check."""

    name = "reach"
    title = "Connect to the host"
    makes_changes = False
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        if run := other_run(ctx):
            return Done(f"{ctx.node} was not checked, because another run may be changing it ({run}).")
        try:
            _ = ctx.shell  # the context records why a host cannot be read
        except Unreachable as error:
            return self._unreachable(ctx, error)
        return Done()

    def _unreachable(self, ctx: Context, error: Unreachable) -> Verdict:
        node = ctx.node
        since = node.not_seen_since or node.facts_at or node.seen_at
        unseen = (
            f"{node} has not been seen since {since:%F %H:%M} UTC."
            if since
            else f"{node} has never been seen."
        )
        if awaits_join(node):
            return Done(f"Not joined yet: {unseen} {error.cause}")
        if node.mode == Mode.EDGE:
            return Done(f"{unseen} It was not checked.")
        return Blocked([Failure(f"{unseen} {error.cause}", error.remedy)])


def _conditions(node: Object | None) -> str:
    """Describe the Node's conditions that are not as they should be."""
    conditions = (node or {}).get("status", {}).get("conditions") or []
    return "".join(
        f"{one['type']} is {one['status']} since {one.get('lastTransitionTime')}: {one.get('message', '')}\n"
        for one in conditions
        if one["status"] == ("False" if one["type"] == "Ready" else "True")
        or (one["type"], one["status"]) == ("Ready", "Unknown")
    )


class ExpectReady(Step):
    """Says why a node is NotReady. This is not drift, since it can be neither repaired nor accepted."""

    name, title = ReadReadiness.name, ReadReadiness.title
    always_runs = repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        if other_run(ctx):
            return Done()
        verdict, found = ReadReadiness().check(ctx), ctx.readiness.get(ctx.node.pk)
        if not (verdict.warning and found and found.ready is False) or is_skipped(ctx):
            return verdict
        node, message, report = ctx.node, found.message, ""
        with suppress(Failure):
            if cause := explain.why_not_ready(ctx, node_object := ctx.node_object()):
                message = ctx.masker.text(cause.sentence)
                report = f"{cause.remedy}\n{_conditions(node_object)}{cause.evidence}"
        ctx.readiness[node.pk] = replace(found, message=message, at=timezone.now())
        change = Change("not-ready", node.name, says="{target} is NotReady: {note}", note=message)
        return Needed([change], str(change).strip(), report)
