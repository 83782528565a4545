"""Checks that a host is the node that the inventory says it is."""

from collections.abc import Iterator

from provisioning.errors import Failure
from provisioning.remote import pki
from provisioning.state import membership
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.steps.base.context import Context
from provisioning.steps.base.step_groups import JoinsCluster
from provisioning.steps.node.own_node import other_claimant


def other_cluster(ctx: Context) -> Iterator[Failure]:
    ca = membership.trusted_ca(ctx.facts) or membership.kubelet_of(ctx.facts, ctx.cluster).ca
    if ca and not pki.same_ca(ca, ctx.cluster.ca_certificate):
        server = membership.kubelet_of(ctx.facts).server
        where = f" ({server})" if server else ""
        yield Failure(
            f"{ctx.node} already belongs to another cluster{where}, not to {ctx.cluster}.",
            f"Add that cluster to Nodeyard with `adopt`, then run `reset` on {ctx.node} in that cluster.",
        )


def other_name(ctx: Context) -> Iterator[Failure]:
    name = membership.joined_as(ctx.facts)
    if membership.is_joined(ctx.facts) and name and name != ctx.node.kubernetes_name:
        yield Failure(
            f"{ctx.node} has joined {ctx.cluster} as the Node {name}, not as {ctx.node.kubernetes_name}.",
            f"Correct the address or the kubernetes_name of {ctx.node} in the inventory, or run `adopt`.",
        )


def other_unit(ctx: Context) -> Iterator[Failure]:
    """Report a k3s agent that runs under another unit name, since Nodeyard could not stop or restart it."""
    k3s = membership.kubelet_of(ctx.facts, ctx.cluster)
    if not (isinstance(k3s, K3sKubelet) and k3s.is_joined):
        return
    if k3s.runs_under_another_unit or not ctx.facts.units[k3s.unit].exists:
        cause = f"The k3s agent of {ctx.node} is not run by k3s-agent.service."
        yield Failure(
            cause, "Rename the agent's unit to k3s-agent.service, or manage this host with k3s's own tools."
        )


def identity(ctx: Context) -> Iterator[Failure]:
    """Check that a joined host belongs to this cluster, under this node's Kubernetes name."""
    yield from list(other_cluster(ctx)) or [*other_name(ctx), *other_unit(ctx)]


def is_unjoined(ctx: Context) -> Iterator[Failure]:
    if membership.is_joined(ctx.facts):
        yield Failure(f"{ctx.node} has already joined a cluster.", f"Run `reset` on {ctx.node} first.")


def name_is_free(ctx: Context) -> Iterator[Failure]:
    name, exists = ctx.node.kubernetes_name, ctx.node_object() is not None
    is_member = membership.is_joined(ctx.facts) and not any(identity(ctx))
    # kubeadm would take over a NotReady Node of the same name, along with its pods.
    if other_claimant(ctx) or (exists and not is_member):
        yield Failure(
            f"The node name {name} is already in use in {ctx.cluster}.",
            "Run `reset` on the node that has this name, with host_gone set to true if its machine is dead. "
            f"Or give {ctx.node} another kubernetes_name.",
        )
    elif is_member and not exists and not ctx.has_changed(JoinsCluster):
        yield Failure(
            f"{ctx.node} has joined {ctx.cluster}, but its Node was deleted.",
            f"Run `reset` on {ctx.node}, then `join`.",
        )
