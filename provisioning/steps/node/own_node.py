"""Finding the Node that belongs to a host, so that no other machine's Node is drained or deleted.

The name alone is not enough, because a replacement machine may have taken it.
"""

from nodes.models import Node
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.state.objects import is_ready, node_info
from provisioning.steps.base.context import Context
from provisioning.steps.base.step_groups import ResetsHost


def is_claimed(ctx: Context) -> bool:
    """Whether the inventory gives the node's Kubernetes name, in the run's cluster, to this node."""
    return ctx.run.cluster_id is not None and ctx.node.cluster_id == ctx.run.cluster_id


def other_claimant(ctx: Context) -> Node | None:
    """Return another inventory node that has the same Kubernetes name in this cluster, if there is one."""
    return ctx.cluster.nodes.filter(kubernetes_name=ctx.node.kubernetes_name).exclude(pk=ctx.node.pk).first()


def find_own_node(ctx: Context) -> Object | None:
    """Return the Node of this node's name if it belongs to this machine, and None otherwise."""
    node = ctx.node_object() if ctx.run.cluster_id else None
    if node is None or ctx.inputs.host_gone or ctx.node.pk in ctx.inputs.by_name:
        return node if is_claimed(ctx) else None
    if node["metadata"]["uid"] == ctx.outputs(ResetsHost).get("node_uid"):
        return node
    facts = ctx.facts
    # A replaced machine that comes back writes its ids into its replacement's Node, so they prove nothing.
    if other_claimant(ctx):
        return None
    has_its_certificate = membership.joined_as(facts) == ctx.node.kubernetes_name
    is_this_boot = node_info(node, "bootID") == facts.boot_id
    if node_info(node, "machineID") != facts.machine_id:  # a running kubelet keeps reporting the old id
        return node if has_its_certificate and is_this_boot else None
    # Machines cloned from one image share a machine id, so a matching id is not enough either.
    runs_on_another_machine = is_ready(node) and not is_this_boot
    return node if has_its_certificate or (is_claimed(ctx) and not runs_on_another_machine) else None


def node_to_drain(ctx: Context) -> Object | None:
    """Return the Node to drain, or None if there is none. Fail if it may belong to another machine."""
    node = find_own_node(ctx)
    if node is None and is_claimed(ctx) and ctx.node_object():
        raise Failure(
            f"The Node {ctx.node.kubernetes_name} does not have the machine ID and boot ID of the host at "
            f"{ctx.node.address}, so its pods may be running on another machine.",
            f"Correct the address of {ctx.node}. "
            "If the address is right, start the kubelet on that host and try again.",
        )
    return node
