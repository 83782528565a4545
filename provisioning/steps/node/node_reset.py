"""Removing a node from its cluster."""

from collections.abc import Collection, Iterator
from itertools import chain

from nodes.models import Point
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, unless
from provisioning.engine.step_lists import only_if
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.kube import pod_path
from provisioning.remote.shell import Script
from provisioning.state import membership
from provisioning.state.kubelets.base import KUBELET_PORT
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.state.objects import full_name, is_control_plane, is_ready, last_heartbeat
from provisioning.state.pods import is_exempt_from_drain
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.base.step_groups import ResetsHost
from provisioning.steps.host.containers import stop_running_pods
from provisioning.steps.node import drain, node_identity, reset_safety
from provisioning.steps.node.cordon import Cordon
from provisioning.steps.node.own_node import find_own_node, is_claimed, other_claimant
from provisioning.steps.node.volumes import VolumesDetached
from provisioning.steps.site_scripts.points import ScriptsAt

NO_HEARTBEAT_SECONDS = 25  # a kubelet renews its lease every 10 s


def inspections(*, force: bool, host_gone: bool = False) -> list[Inspection]:
    on_host: list[Inspection] = [
        host_matches_inventory,
        reset_safety.etcd_is_safe,
        reset_safety.drain_frees_volumes,
    ]
    return [
        *only_if(not host_gone, *on_host),
        _is_not_control_plane,
        *only_if(not force, drain.budgets_can_allow),
    ]


def drain_steps(*, force: bool) -> list[Step]:
    """Return the steps that come before a live host is reset."""
    return [
        ScriptsAt(Point.BEFORE_DRAIN.value, _has_node),
        Cordon(),
        drain.Drain(force=force),
        VolumesReleased(),
        VolumesDetached(),
        ScriptsAt(Point.AFTER_DRAIN.value, _has_node),
        ScriptsAt(Point.BEFORE_RESET.value, lambda ctx: membership.is_joined(ctx.facts)),
    ]


def _has_node(ctx: Context) -> bool:
    return find_own_node(ctx) is not None


def _is_not_control_plane(ctx: Context) -> Iterator[Failure]:
    node = find_own_node(ctx)
    is_on_host = not ctx.inputs.host_gone and (
        ctx.facts.has(paths.API_SERVER_MANIFEST) or K3sKubelet(ctx.facts).is_server
    )
    if (node and is_control_plane(node)) or is_on_host:
        yield Failure(
            f"{ctx.node} is a control-plane node.",
            f"Run `reset` on {ctx.node} with role set to control-plane.",
        )


def host_matches_inventory(ctx: Context) -> Iterator[Failure]:
    """Check that the host can be reset, and that it is the machine that the inventory says it is."""
    kubelet = membership.kubelet_of(ctx.facts, ctx.run.cluster)
    has_traces = kubelet.has_traces
    if has_traces and not kubelet.is_k3s and "kubeadm" not in ctx.facts.programs:
        yield Failure(
            f"kubeadm is needed to reset {ctx.node}, but is not installed there.",
            f"Install kubeadm on {ctx.node}.",
        )
    if ctx.run.cluster_id is None:
        if has_traces:
            yield Failure(
                f"{ctx.node} has joined a cluster, but the request names no cluster.",
                "Set `cluster` in the request. If that cluster is not in Nodeyard yet, run `adopt` first.",
            )
        return
    yield from node_identity.identity(ctx)
    duplicate = other_claimant(ctx)
    if has_traces and duplicate and duplicate.facts.get("machine_id") == ctx.facts.machine_id:
        yield Failure(
            f"The machine at {ctx.node.address} is in {ctx.cluster} as the node {duplicate}.",
            f"Run `reset` on {duplicate} instead.",
        )
    if is_claimed(ctx) and ctx.node_object() and not find_own_node(ctx):
        yield Failure(
            f"The Node {ctx.node.kubernetes_name} is not the machine at {ctx.node.address}.",
            f"Correct the address of {ctx.node}. "
            "If that Node's machine is dead or was reinstalled, run `reset` with host_gone set to true.",
        )


class ConfirmHostIsDead(Step):
    """Verifies that a machine that the user has declared dead sends no heartbeats."""

    name = "host-silent"
    title = "Check that the kubelet sends no heartbeats"
    makes_changes = False
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        node = find_own_node(ctx)
        if node is None or not is_ready(node) or ctx.outputs(self).get("silent_in") == ctx.attempt.pk:
            return Done()
        return Needed(
            report=(
                "The Node is still Ready. "
                f"Check that the kubelet sends no heartbeat for {NO_HEARTBEAT_SECONDS} s.\n"
            )
        )

    def apply(self, ctx: Context) -> None:
        heartbeat = last_heartbeat(ctx.kube, ctx.node.kubernetes_name)
        first = ctx.outputs(self)["heartbeat"] if ctx.waited else ctx.save(heartbeat=heartbeat)["heartbeat"]
        if heartbeat != first:
            raise self.is_alive(ctx)
        if ctx.waited < NO_HEARTBEAT_SECONDS:
            raise Wait(
                f"the kubelet to send no heartbeat for {NO_HEARTBEAT_SECONDS} s",
                10 * NO_HEARTBEAT_SECONDS,
                "Resume the run.",
            )
        ctx.save(silent_in=ctx.attempt.pk)

    def is_alive(self, ctx: Context) -> Failure:
        return Failure(
            f"host_gone is set, but the kubelet of {ctx.node} is still sending heartbeats.",
            f"Run `reset` on {ctx.node} without host_gone, or power the machine off first.",
        )


class VolumesReleased(WaitUntil):
    name = "volumes-released"
    title = "Wait for data volumes to be unmounted"
    what = "data volumes to be unmounted"
    remedy = "Unmount the volumes on the host, then resume the run."
    repeats_on_resume = True

    def unmet(self, ctx: Context) -> str:
        return " ".join(problem.cause for problem in reset_safety.no_volumes(ctx))


class ResetHost(ResetsHost):
    """The base class of the reset steps for kubeadm and k3s."""

    title = "Reset the host"
    irreversible = point_of_no_return = True

    def check(self, ctx: Context) -> Verdict:
        if not self.has_work(ctx):
            return Done()
        needed = Needed(self.planned_changes(ctx))
        if ctx.planning:
            return needed
        # Repeat the safety checks, since the drain may have taken long or the run may have been resumed.
        ctx.forget_facts()
        return unless(chain(reset_safety.no_volumes(ctx), self.dangers_to_etcd(ctx)), needed)

    def has_work(self, ctx: Context) -> bool:
        raise NotImplementedError

    def planned_changes(self, ctx: Context) -> list[Change]:
        raise NotImplementedError

    def command(self, ctx: Context) -> Script:
        raise NotImplementedError

    def pods(self, ctx: Context, spared: Collection[str] = ()) -> list[Change]:
        node = find_own_node(ctx)
        if node is None:  # nothing was drained, so whatever runs here is stopped
            return stop_running_pods(ctx, spared)
        pods = [pod for pod in drain.pods_on(ctx, node) if full_name(pod) not in spared]
        # A pod that was scheduled here after the drain is lost too, so list it as an eviction.
        late = [] if ctx.planning else [pod for pod in pods if not is_exempt_from_drain(pod)]
        return [*map(drain.stop_by_reset, filter(is_exempt_from_drain, pods)), *map(drain.eviction, late)]

    def dangers_to_etcd(self, ctx: Context) -> Iterator[Failure]:
        return reset_safety.etcd_is_safe(ctx)

    def apply(self, ctx: Context) -> None:
        if node := find_own_node(ctx):
            ctx.remember(node_uid=node["metadata"]["uid"])
        ctx.run_command(self.command(ctx), seconds=600)


class DeleteNode(Step):
    name = "delete-node"
    title = "Delete the Node from the cluster"
    irreversible = point_of_no_return = True

    def check(self, ctx: Context) -> Verdict:
        if find_own_node(ctx) is None:
            return Done()
        says = "Delete the Node {target}, and the pods that are still bound to it."
        return Needed([Change("delete-node", ctx.node.kubernetes_name, says=says, destructive=True)])

    def apply(self, ctx: Context) -> None:
        if node := find_own_node(ctx):
            pods = drain.pods_on(ctx, node)
            ctx.kube.delete(ctx.node_path, node)  # first, or DaemonSets would replace their pods
            # No kubelet is left to confirm that the pods have terminated. Kubernetes would delete them
            # after a minute, but by then a new node of the same name might have taken them over.
            for pod in pods:
                ctx.kube.delete(pod_path(pod), pod, gracePeriodSeconds=0)
            raise Wait(
                "the Node to be deleted",
                ctx.timeout,
                "Check the Node's finalizers with `kubectl get node -o yaml`, then resume the run.",
            )


class VerifyGone(WaitUntil):
    name = "verify"
    title = "Verify that the host has left the cluster"
    what = "the host to leave the cluster"
    remedy = "Stop whatever starts the kubelet or joins the host again, then resume the run."
    depends_on = [ResetsHost, DeleteNode]

    def unmet(self, ctx: Context) -> str:
        ctx.forget_facts()
        if membership.is_joined(ctx.facts) or KUBELET_PORT in ctx.facts.listening:
            return "A kubelet is still running or configured on the host."
        return "The Node has been registered again." if find_own_node(ctx) else ""
