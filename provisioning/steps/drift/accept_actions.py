"""What `accept-drift` does for each aspect to make the observed state the desired state."""

from typing import Any

from nodes import actions
from nodes.models import JOINED, NodeRole
from nodes.validators import POOL_LABEL, format_taint, parse_taint
from provisioning.drift import applied, baseline, manifest_baseline
from provisioning.errors import Failure
from provisioning.state import autonomy, membership
from provisioning.state.objects import labels_of
from provisioning.steps.base.context import Context


def _write(ctx: Context, **fields: Any) -> None:
    with ctx.lease.fenced():
        actions.write(ctx.node, fields, actor=ctx.run.actor, verb="accept-drift")


def kubelet_files(ctx: Context) -> None:
    with ctx.lease.fenced():
        baseline.take(ctx.node.pk, ctx.facts.files)


def manifests(ctx: Context) -> None:
    with ctx.lease.fenced():
        manifest_baseline.take(ctx.node.pk, manifest_baseline.on_host(ctx.facts))


def labels(ctx: Context) -> None:
    """Copy the Node's values of the labels and taints that the inventory lists. Others are not drift."""
    if node := ctx.node_object():
        found = labels_of(node)
        taints = {(one["key"], one["effect"]): format_taint(one) for one in node["spec"].get("taints", [])}
        slots = ((one["key"], one["effect"]) for one in map(parse_taint, ctx.node.taints))
        _write(
            ctx,
            labels={key: found[key] for key in ctx.node.labels if key in found},
            taints=[taints[slot] for slot in slots if slot in taints],
        )
        with ctx.lease.fenced():
            applied.keep_only_desired(ctx.node)


def mode(ctx: Context) -> None:
    state, node = membership.state_of(ctx.facts), ctx.node_object()
    if state in JOINED and node:
        pool = labels_of(node).get(POOL_LABEL, ctx.node.pool)
        _write(ctx, mode=state.value, pool=pool, autonomy=ctx.node.autonomy and autonomy.of(node))


def departure(ctx: Context) -> None:
    if ctx.node.role != NodeRole.WORKER or ctx.node.etcd_members.exists():
        cause = (
            f"{ctx.node} is a control-plane node or hosts an etcd member, "
            "so Nodeyard cannot simply record that it has left the cluster."
        )
        raise Failure(cause, f"Run `repair` or `reset` on {ctx.node}.")
    _write(ctx, cluster=None, mode="plain")
