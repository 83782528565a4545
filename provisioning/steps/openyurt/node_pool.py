"""Reading, creating and deleting OpenYurt's NodePools."""

from collections.abc import Sequence
from typing import Any

from django.utils import timezone

from controlplane import storable
from nodes.models import Cluster
from nodes.validators import POOL_LABEL
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.steps.base.changes import delete_object
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import RecordingStep

POOL_VERSION = "apps.openyurt.io/v1beta2"
OLDER_POOL_VERSION = "apps.openyurt.io/v1beta1"  # before v1.7
POOL_API = f"/apis/{POOL_VERSION}/nodepools"
INSTALL = "Install OpenYurt in the cluster: run `add-ons` with `openyurt`."


def pool_path(name: str, version: str = POOL_VERSION) -> str:
    return f"/apis/{version}/nodepools/{name}"


def pool_type(mode: str) -> str:
    return mode.capitalize()


def mode_of(pool: Object) -> str:
    return pool.get("spec", {}).get("type", "Edge").lower()


def is_served(ctx: Context, version: str) -> bool:
    return "NodePool" in ctx.kube.resources(version)


def served_version(ctx: Context) -> str:
    return POOL_VERSION if is_served(ctx, POOL_VERSION) else OLDER_POOL_VERSION


def find(ctx: Context, name: str) -> Object | None:
    return ctx.kube.get(pool_path(name, served_version(ctx)))


def no_crd(ctx: Context, version: str) -> Failure:
    return Failure(
        f"The NodePool CRD (nodepools.apps.openyurt.io, {version.partition('/')[2]}) "
        f"is not installed in {ctx.cluster}.",
        INSTALL,
    )


def _read_pools(ctx: Context) -> list[Object] | Failure:
    try:
        listed = ctx.kube.list(f"/apis/{served_version(ctx)}/nodepools")
    except Failure as problem:
        return problem
    return [
        {
            "name": pool["metadata"]["name"],
            "mode": mode_of(pool),
            "host_network": bool(pool.get("spec", {}).get("hostNetwork")),
        }
        for pool in listed
    ]


def _store_pools(ctx: Context, pools: list[Object] | Failure) -> None:
    row = Cluster.objects.filter(pk=ctx.cluster.pk)
    with ctx.lease.fenced():
        if isinstance(pools, Failure):
            row.update(pools_error=ctx.masker.text(pools.cause))
        else:
            row.update(pools=storable.cleaned(pools), pools_at=timezone.now(), pools_error="")


class RecordPools(RecordingStep[list[Object] | Failure]):
    name = "pools"
    title = "Read the NodePools"
    makes_changes = False

    def read(self, ctx: Context) -> list[Object] | Failure:
        return _read_pools(ctx)

    def record(self, ctx: Context, pools: list[Object] | Failure) -> None:
        _store_pools(ctx, pools)

    def judge(self, ctx: Context, pools: list[Object] | Failure) -> Verdict:
        if isinstance(pools, Failure):
            raise pools
        lines = (f"{one['name']}: {one['mode']}{', host network' * one['host_network']}\n" for one in pools)
        return Done(report="".join(lines))


class NodePool(RecordingStep[Object | None]):
    """Creates a NodePool. If `host_network` is None, any existing pool of that name and mode is accepted."""

    name = "node-pool"
    title = "Create the NodePool"
    shared_by_batch = True

    def __init__(self, mode: str, pool: str, host_network: bool | None = None) -> None:
        self.mode, self.pool, self.host_network = mode, pool, host_network

    def read(self, ctx: Context) -> Object | None:
        return find(ctx, self.pool)

    def record(self, ctx: Context, found: Object | None) -> None:
        if found and not any(one["name"] == self.pool for one in ctx.cluster.pools):
            pools = _read_pools(ctx)
            _store_pools(ctx, pools)
            if isinstance(pools, Failure):
                raise pools

    def judge(self, ctx: Context, found: Object | None) -> Verdict:
        is_coming = found is None and ctx.planning and ctx.inputs.brings_openyurt(ctx)
        if found is None and not (is_coming or is_served(ctx, served_version(ctx))):
            return Blocked([no_crd(ctx, POOL_VERSION)])
        if found is None:
            network = ", for pods on the host network" if self.host_network else ""
            spec = {"type": pool_type(self.mode), "host_network": bool(self.host_network)}
            says = "Create the {new[type]} NodePool {target}{note}."
            return Needed([Change("create-pool", self.pool, new=spec, says=says, note=network)])
        has_network = bool(found.get("spec", {}).get("hostNetwork"))
        if mode_of(found) != self.mode or self.host_network not in (None, has_network):
            cause = (
                f"The NodePool {self.pool} already exists with a different type or hostNetwork setting, "
                "and neither can be changed."
            )
            return Blocked([Failure(cause, "Choose another name for the pool.")])
        return Done()

    def apply(self, ctx: Context) -> None:
        version = served_version(ctx)
        spec = {"type": pool_type(self.mode)} | ({"hostNetwork": True} if self.host_network else {})
        pool = {"apiVersion": version, "kind": "NodePool", "metadata": {"name": self.pool}, "spec": spec}
        ctx.kube.create(f"/apis/{version}/nodepools", pool)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [DeleteUnusedPool(self.pool), RecordPools()]


class DeleteUnusedPool(Step):
    name = "undo-node-pool"
    title = "Delete the NodePool, unless other nodes are in it"

    def __init__(self, pool: str) -> None:
        self.pool = pool

    def _has_members(self, ctx: Context) -> bool:
        """Return whether any node is in the pool.

        A plan does not count the run's own node, which would have left by then. A real run counts it,
        because yurt-manager v1.6 may have kept it in the pool.
        """
        members = ctx.kube.list("/api/v1/nodes", labelSelector=f"{POOL_LABEL}={self.pool}")
        leaving = ctx.node.kubernetes_name if ctx.planning and ctx.step.node_id else ""
        return any(node["metadata"]["name"] != leaving for node in members)

    def check(self, ctx: Context) -> Verdict:
        if not find(ctx, self.pool):
            return Done()
        if self._has_members(ctx):
            return Done(f"Not undone: the NodePool {self.pool} is kept, because it still has nodes.")
        return Needed([delete_object("NodePool", self.pool)])

    def apply(self, ctx: Context) -> None:
        if pool := find(ctx, self.pool):
            ctx.kube.delete(pool_path(self.pool, pool["apiVersion"]), pool)
