"""Steps that restore a node's kubelet files, systemd units and Node object to their desired state."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from nodes.validators import format_taint, parse_taint
from provisioning.drift import baseline
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, unless
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.scripts import script
from provisioning.state import membership, placement
from provisioning.state.kubelets.base import KUBELET_PORT, Contents
from provisioning.state.kubelets.redirect_flags import ARGUMENTS, has_redirect, with_redirect
from provisioning.steps.base.changes import restart_kubelet
from provisioning.steps.base.cluster_access import control_planes_of
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.base.step_groups import RestoresKubeletFiles
from provisioning.steps.base.units import Unit
from provisioning.steps.drift.reachability import awaits_join
from provisioning.steps.node import drain, node_identity
from provisioning.steps.node.cri_socket import CriSocket
from provisioning.steps.node.metadata import ADD_TAINT
from provisioning.steps.node.own_node import find_own_node
from provisioning.steps.settings.metadata import DesiredMetadata


def is_joined(ctx: Context) -> Iterator[Failure]:
    if not membership.is_joined(ctx.facts) and awaits_join(ctx.node):
        yield Failure(f"Not joined yet: {ctx.node} is assigned to {ctx.cluster}.", "Run `join`.")
    elif not membership.is_joined(ctx.facts):
        yield Failure(f"{ctx.node} is no longer joined to {ctx.cluster}.", "Run `reset`, then `join`.")
    yield from node_identity.identity(ctx)


def is_not_being_restored(ctx: Context) -> Iterator[Failure]:
    """Refuse during an etcd restore, which stops members on purpose while only some have the new data."""
    for node in control_planes_of(ctx, ctx.cluster):
        with suppress(Failure):
            if ctx.facts_of(node).has(paths.HELD_API_SERVER_MANIFEST):
                yield Failure(
                    f"An unfinished `etcd-restore` run has stopped the control plane on {node}.",
                    "Resume that run first.",
                )


class KubeletFiles(Files, RestoresKubeletFiles):
    name = "kubelet-files"

    def __init__(self) -> None:
        title, restart = "Restore the kubelet's files", script("restart-kubelet")
        super().__init__(self.name, title, self._files, restart, [restart_kubelet()])

    def _files(self, ctx: Context) -> Contents:
        wanted, found = baseline.of(ctx.node.pk), baseline.kubelet_files(ctx.facts.files)
        if wanted is None:
            return {}
        files = {
            path: wanted.get(path) for path in sorted(wanted | found) if wanted.get(path) != found.get(path)
        }
        flags = files.get(paths.KUBELET_FLAGS)
        if flags and ARGUMENTS.search(flags) and has_redirect(ctx.facts.files.get(paths.KUBELET_FLAGS, "")):
            files[paths.KUBELET_FLAGS] = with_redirect(flags)
        return files


class KubeletIsUp(WaitUntil):
    """Waits until the restarted kubelet is listening. This does not need the API server."""

    name = "kubelet-settled"
    title = "Wait for the restarted kubelet to start"
    what = "the restarted kubelet to start"
    remedy = "Read `journalctl -u kubelet` on the host, then resume the run."
    depends_on = [KubeletFiles]

    def unmet(self, ctx: Context) -> str:
        if not ctx.has_changed(KubeletFiles):
            return ""
        is_up = ctx.facts.units["kubelet"].active and KUBELET_PORT in ctx.facts.listening
        return "" if is_up else "The kubelet is not listening."


class KeepRunning(Unit):
    """Enables and starts a systemd unit, if the host has that unit."""

    irreversible = True

    def __init__(self, name: str, title: str, which: str | Callable[[Context], str]) -> None:
        super().__init__(name, title, "")
        self.which = which

    def unit_name(self, ctx: Context) -> str:
        return self.which(ctx) if callable(self.which) else self.which

    def check(self, ctx: Context) -> Verdict:
        unit = self.unit_name(ctx)
        return super().check(ctx) if unit and ctx.facts.units[unit].exists else Done()


class LabelsAndTaints(DesiredMetadata):
    """Sets labels and taints, but refuses to add a NoExecute taint that would evict pods.

    Such an eviction ignores PodDisruptionBudgets, and the taint may have been meant only for node startup.
    """

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        added = [parse_taint(change.target) for change in verdict.changes if change.kind == ADD_TAINT]
        added = [taint for taint in added if taint["effect"] == "NoExecute"]
        pods = drain.pods_on(ctx, ctx.node_object()) if added else []
        remedy = (
            "Move the pods to other nodes first, run `configure` to evict them, "
            "or run `accept-drift` to accept that the taint is gone."
        )
        problems = (
            Failure(
                f"The taint {format_taint(taint)} is missing. Adding it would evict pods from {ctx.node}.",
                remedy,
                about=taint,
            )
            for taint in added
            if not all(placement.tolerates(pod, taint) for pod in pods)
        )
        return unless(problems, verdict)


class Register(Step):
    """Restarts the kubelet to recreate a deleted Node, because a kubelet registers only at startup."""

    name = "register"
    title = "Register the Node again, if it was deleted"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        name, node = ctx.node.kubernetes_name, ctx.node_object()
        if node is None:
            says = "The Node {target} has been deleted. Restart the kubelet, which creates the Node again."
            return Needed([Change("register-node", name, says=says)], found=(None,))
        if ctx.step.changed and isinstance(annotation := CriSocket().check(ctx), Needed):
            return annotation
        cause = f"The Node {name} is not the machine at {ctx.node.address}."
        remedy = "Correct the node's address in the inventory, or run `adopt`."
        return unless([] if find_own_node(ctx) else [Failure(cause, remedy)])

    def apply(self, ctx: Context, node: Object | None) -> None:
        if node:
            CriSocket().apply(ctx, node)
            return
        ctx.run_command(membership.kubelet_of(ctx.facts).restart)
        raise Wait(
            "the kubelet to register its Node",
            ctx.timeout,
            "Read `journalctl -u kubelet` on the host, then resume the run.",
        )
