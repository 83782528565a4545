"""Resetting a kubeadm node."""

from provisioning.engine.changes import Change
from provisioning.engine.step import Needed, Verdict, needs
from provisioning.remote import paths
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.state.kubelets.kubeadm import TRACES
from provisioning.steps.base.changes import delete_files, stop_pods
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.host.containers import Container, StopContainers, running
from provisioning.steps.host.network_leftovers import CleanNetwork
from provisioning.steps.node.node_reset import DeleteNode, ResetHost, VerifyGone, drain_steps, inspections


def wipe_and_delete() -> list[Step]:
    drop_in = Absent(
        "delete-kubelet-config", "Delete the node's KubeletConfiguration", [paths.KUBELET_CONFIG_DROP_IN]
    )
    return [KubeadmReset(), StopRemainingPods(), DeleteNode(), CleanNetwork(), drop_in, VerifyGone()]


def steps_to_undo_join() -> list[Step]:
    return [Preflight(*inspections(force=False)), *drain_steps(force=False), *wipe_and_delete()]


class KubeadmReset(ResetHost):
    name = "kubeadm-reset"

    def has_work(self, ctx: Context) -> bool:
        return any(map(ctx.facts.has, TRACES))

    def planned_changes(self, ctx: Context) -> list[Change]:
        says = (
            "Run kubeadm reset, skipping its etcd cleanup. This will:\n"
            "  stop the kubelet\n"
            "  empty {old[0]} and {old[1]}\n"
            "  delete the kubeconfigs in /etc/kubernetes"
        )
        emptied, headline = (
            [paths.KUBELET_FOLDER, paths.PKI],
            "Run kubeadm reset, which empties {old[0]} and {old[1]}",
        )
        reset = Change("reset-host", old=emptied, says=says, headline=headline, destructive=True)
        return [reset, *self.pods(ctx), *delete_files(manifests_on(ctx))]

    def command(self, ctx: Context) -> Script:
        return script("kubeadm-reset", socket=runtime.kubelet_endpoint(ctx.facts))


def manifests_on(ctx: Context) -> list[str]:
    return sorted(path for path in ctx.facts.changed_at if path.startswith(f"{paths.MANIFESTS}/"))


class StopRemainingPods(StopContainers):
    name = "stop-pods"
    title = "Stop the remaining pods"

    def chosen(self, ctx: Context) -> list[Container]:
        return running(ctx)

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(KubeadmReset):
            says = "Stop any container that kubeadm leaves running."
            return Needed([Change("stop-containers", says=says)])
        return needs(stop_pods(sorted({container.pod for container in self.chosen(ctx)})))
