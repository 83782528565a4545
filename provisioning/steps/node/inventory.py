"""Steps that read a host's facts into the inventory, or save a node's desired state there."""

import json
from collections.abc import Sequence
from typing import Any

from nodes import actions
from nodes.models import Cluster, Layout, Node, NodeRole, NodeState
from nodes.validators import parse_taint
from provisioning.engine.step import Done, Verdict, needs
from provisioning.state import membership
from provisioning.state.objects import CONTROL_PLANE_KEYS
from provisioning.steps.base.changes import set_field
from provisioning.steps.base.context import Context, Step
from provisioning.steps.host import addresses


class Probe(Step):
    name = "probe"
    title = "Gather facts about the host"
    makes_changes = False

    def check(self, ctx: Context) -> Verdict:
        seen = membership.summary(ctx.facts) | {"state": membership.state_of(ctx.facts).value}
        seen["host_key"] = ctx.node.host_key_fingerprint
        ctx.log("\n".join(f"{key}: {json.dumps(value)}" for key, value in seen.items()))
        return Done()


class Record(Step):
    """Saves these fields as the node's desired state. `cluster` is given as an id."""

    name = "record"
    title = "Update the node in the inventory"

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def wanted(self, ctx: Context) -> dict[str, Any]:
        return self.fields

    def differing(self, ctx: Context) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.wanted(ctx).items()
            if ctx.stored_node.serializable_value(name) != value
        }

    def check(self, ctx: Context) -> Verdict:
        differing = with_cluster(self.differing(ctx))
        return needs(
            set_field(name, getattr(ctx.stored_node, name), value) for name, value in differing.items()
        )

    def apply(self, ctx: Context) -> None:
        fields = self.differing(ctx)
        ctx.remember(**{name: ctx.node.serializable_value(name) for name in fields})
        with ctx.lease.fenced():
            actions.write(ctx.node, with_cluster(fields), actor=ctx.run.actor)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [Record(**saved)]


class RecordPeer(Record):
    """Also saves the address that the node's peers use, since a pod network gives the host more addresses."""

    def wanted(self, ctx: Context) -> dict[str, Any]:
        node_ip = self.fields.get("node_ip") or ctx.node.node_ip
        return self.fields | {"node_ip": node_ip or addresses.peer_address(ctx)}


class RecordDeparture(Record):
    """Records that the node has left its cluster.

    A host that still runs an etcd member stays as an etcd node.
    """

    def __init__(self, *, host_gone: bool = False) -> None:
        super().__init__(cluster=None, mode="plain")
        self.host_gone = host_gone

    def wanted(self, ctx: Context) -> dict[str, Any]:
        node = ctx.node
        fields = self.fields | {"role": NodeRole.WORKER.value}
        if node.role == NodeRole.CONTROL_PLANE:  # or it would keep these if it joined again as a worker
            fields["labels"] = {
                key: value for key, value in node.labels.items() if key not in CONTROL_PLANE_KEYS
            }
            fields["taints"] = [
                one for one in node.taints if parse_taint(one)["key"] not in CONTROL_PLANE_KEYS
            ]
        if node.etcd_members.exclude(cluster__etcd__layout=Layout.STACKED).exists():
            fields |= {"cluster": node.cluster_id, "role": NodeRole.ETCD.value}
        return fields

    def apply(self, ctx: Context) -> None:
        if self.host_gone:
            with ctx.lease.fenced():
                Node.objects.filter(pk=ctx.node.pk).update(state=NodeState.UNKNOWN)
        super().apply(ctx)


def with_cluster(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.get("cluster"):
        return fields | {"cluster": Cluster.objects.filter(pk=fields["cluster"]).first()}
    return fields
