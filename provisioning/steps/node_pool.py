"""OpenYurt's NodePool objects."""

from collections.abc import Sequence
from typing import Any

from nodes.validators import POOL_LABEL
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.steps.context import Context, Step

POOL_VERSION = "apps.openyurt.io/v1beta2"
POOL_API = f"/apis/{POOL_VERSION}/nodepools"


def pool_path(name: str) -> str:
    return f"{POOL_API}/{name}"


def pool_type(mode: str) -> str:
    return mode.capitalize()


class NodePool(Step):
    name = "node-pool"
    title = "Make its NodePool"
    shared = True

    def __init__(self, mode: str, pool: str) -> None:
        self.mode, self.pool = mode, pool

    def check(self, ctx: Context) -> Verdict:
        if ctx.kube.get(pool_path(self.pool)):
            return Done()
        return Needed(f"Create the {pool_type(self.mode)} NodePool {self.pool}.\n")

    def apply(self, ctx: Context) -> None:
        pool = {"apiVersion": POOL_VERSION, "kind": "NodePool", "metadata": {"name": self.pool}}
        ctx.kube.create(POOL_API, pool | {"spec": {"type": pool_type(self.mode)}})

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [DeleteUnusedPool(self.pool)]


class DeleteUnusedPool(Step):
    name = "undo-node-pool"
    title = "Delete the NodePool, unless other nodes are in it"

    def __init__(self, pool: str) -> None:
        self.pool = pool

    def _has_other_members(self, ctx: Context) -> bool:
        members = ctx.kube.list("/api/v1/nodes", labelSelector=f"{POOL_LABEL}={self.pool}")
        return any(node["metadata"]["name"] != ctx.node.kubernetes_name for node in members)

    def check(self, ctx: Context) -> Verdict:
        if not ctx.kube.get(pool_path(self.pool)):
            return Done()
        if self._has_other_members(ctx):
            return Done(f"Not undone: the NodePool {self.pool} stays, because other nodes are in it.")
        return Needed(f"Delete the NodePool {self.pool}.\n")

    def apply(self, ctx: Context) -> None:
        if pool := ctx.kube.get(pool_path(self.pool)):
            ctx.kube.delete(pool_path(self.pool), pool)
