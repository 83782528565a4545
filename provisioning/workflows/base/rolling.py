"""The base class of workflows that take one host after another out of service, and may reboot it."""

from typing import TypeVar

from pydantic import Field

from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.batches import Rules
from provisioning.workflows.base.on_members import (
    BatchTargets,
    DrainPolicy,
    OnMembers,
    RollingScope,
    drain_policy,
    members,
    vital_first,
)
from provisioning.workflows.base.params import Params, Verify
from provisioning.workflows.base.workflow import refuse_k3s_server


class RollingParams(Params):
    drain: DrainPolicy = None
    boot_timeout: int = Field(
        900,
        ge=5,
        le=7200,
        description="How long to wait for a host to come back after the reboot, in seconds.",
    )
    verify: Verify = True


R = TypeVar("R", bound=RollingParams)


def all_hosts(cluster: Cluster) -> list[Node]:
    nodes = members(cluster)
    return vital_first(nodes.filter(role=NodeRole.WORKER) if cluster.is_k3s else nodes)


class Rolling(OnMembers[R, RollingScope]):
    scope = RollingScope
    destructive = disruptive = True
    blocks_earlier_runs = False
    batch_rules = Rules(parallelism=1, max_failures=1)

    def for_cluster(self, params: R, cluster: Cluster) -> BatchTargets:
        return all_hosts(cluster)

    def for_nodes(self, params: R, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        return vital_first(nodes)

    def with_defaults(self, params: R, node: Node, cluster: Cluster | None) -> R:
        refuse_k3s_server(node.role == NodeRole.CONTROL_PLANE, cluster)
        return params.model_copy(update={"drain": params.drain or drain_policy(node, cluster)})
