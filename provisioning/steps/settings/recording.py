"""Saving a cluster's settings, and checking that a run's settings are still the desired ones."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from nodes import actions, desired
from nodes.models import Cluster, Node
from provisioning.engine.step import Verdict, needs
from provisioning.errors import Failure, PlanOutdated
from provisioning.steps.base.changes import set_field
from provisioning.steps.base.context import Context, Step


class RecordClusterSettings(Step):
    name = "record-cluster-settings"
    title = "Update the cluster in the inventory"

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def check(self, ctx: Context) -> Verdict:
        old = {name: getattr(ctx.stored_cluster, name) for name in self.fields}
        return needs(set_field(name, old[name], new) for name, new in self.fields.items() if old[name] != new)

    def apply(self, ctx: Context) -> None:
        ctx.remember(**{name: getattr(ctx.cluster, name) for name in self.fields})
        with ctx.lease.fenced():
            actions.write(ctx.cluster, self.fields, actor=ctx.run.actor)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RecordClusterSettings(saved)]


def digest_of(node: Node, cluster: Cluster) -> str:
    """Return a digest of all the settings of a node and its cluster, except for the proxy's password."""
    values = [getattr(cluster, name) for name in sorted(desired.OF_CLUSTER) if name != "proxy_login"]
    values += [getattr(node, name) for name in sorted(desired.OF_NODE)]
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def still_desired(digest: str, node_edits: dict[str, Any], ctx: Context) -> Iterator[Failure]:
    """`node_edits` are those that this run records later."""
    cluster = ctx.cluster if ctx.run.plan else ctx.stored_cluster
    node = ctx.node if ctx.run.plan else desired.edited(ctx.stored_node, node_edits)
    if digest_of(node, cluster) != digest:
        cause = f"The settings of {node} or of {cluster} were edited after this run was requested."
        yield PlanOutdated(cause, "Plan or start a new `configure`.")
