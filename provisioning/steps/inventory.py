"""Steps that read a host into the inventory, or write down what was asked of it."""

import json
from collections.abc import Sequence
from typing import Any

from controlplane.errors import Refusal
from nodes import actions
from nodes.models import Cluster, Node, NodeState
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.steps import membership
from provisioning.steps.context import Context, Step


class Probe(Step):
    name = "probe"
    title = "Read the host's facts"
    changes = False

    def check(self, ctx: Context) -> Verdict:
        seen = ctx.facts.summary() | {"state": membership.state_of(ctx.facts).value}
        seen["host_key"] = ctx.node.host_key_fingerprint
        ctx.log("\n".join(f"{key}: {json.dumps(value)}" for key, value in seen.items()))
        return Done()


class Record(Step):
    """Make these fields the node's desired state. `cluster` is given by its id."""

    name = "record"
    title = "Write it into the inventory"

    def __init__(self, **fields: Any) -> None:
        self.fields = fields

    def differing(self, ctx: Context) -> dict[str, Any]:
        return {
            name: value for name, value in self.fields.items() if ctx.node.serializable_value(name) != value
        }

    def check(self, ctx: Context) -> Verdict:
        lines = [
            f"{name}: {shown(getattr(ctx.node, name))} -> {shown(value)}\n"
            for name, value in _with_cluster(self.differing(ctx)).items()
        ]
        return Needed("".join(lines)) if lines else Done()

    def apply(self, ctx: Context) -> None:
        fields = self.differing(ctx)
        ctx.remember(**{name: ctx.node.serializable_value(name) for name in fields})
        try:
            with ctx.lease.fenced():
                actions.write(ctx.node, _with_cluster(fields), actor=ctx.run.actor)
        except Refusal as refusal:
            raise Failure(refusal.cause, refusal.remedy) from None

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [Record(**saved)]


class RecordDeparture(Record):
    def __init__(self, *, host_gone: bool = False) -> None:
        super().__init__(cluster=None, mode="plain")
        self.host_gone = host_gone

    def apply(self, ctx: Context) -> None:
        if self.host_gone:
            with ctx.lease.fenced():
                Node.objects.filter(pk=ctx.node.pk).update(state=NodeState.UNKNOWN)
        super().apply(ctx)


def _with_cluster(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.get("cluster"):
        return fields | {"cluster": Cluster.objects.filter(pk=fields["cluster"]).first()}
    return fields


def shown(value: object) -> str:
    return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else str(value or "(none)")
