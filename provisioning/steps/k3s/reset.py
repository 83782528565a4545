"""Removing a k3s agent from its cluster.

k3s's uninstall script is not used, since it erases local volumes.
"""

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.steps.base.changes import delete_files, delete_object
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.host.network_leftovers import CleanNetwork
from provisioning.steps.node import node_reset
from provisioning.steps.node.bootstrap_token import SECRETS
from provisioning.steps.node.own_node import other_claimant

MANAGED_FILES = (paths.K3S_JOIN_CONFIG, paths.K3S_HUB_CONFIG, paths.KUBELET_CONFIG_DROP_IN, paths.K3S_TOKEN)


def wipe_and_delete() -> list[Step]:
    return [K3sReset(), node_reset.DeleteNode(), DeletePassword(), CleanNetwork(), node_reset.VerifyGone()]


def steps_to_undo_join() -> list[Step]:
    return [
        Preflight(*node_reset.inspections(force=False)),
        *node_reset.drain_steps(force=False),
        *wipe_and_delete(),
    ]


class K3sReset(node_reset.ResetHost):
    name = "k3s-reset"

    def has_work(self, ctx: Context) -> bool:
        return K3sKubelet(ctx.facts).has_traces or ctx.facts.has(paths.K3S_TOKEN)

    def _paths_to_delete(self, ctx: Context) -> list[str]:
        """The agent's certificates come last, since `has_work` detects an unfinished reset by them."""
        present = [path for path in (*MANAGED_FILES, paths.K3S_NODE_PASSWORD) if ctx.facts.has(path)]
        return ["/run/k3s", paths.KUBELET_FOLDER, *present, K3sKubelet(ctx.facts).folder]

    def planned_changes(self, ctx: Context) -> list[Change]:
        reset = Change("reset-host", "k3s-agent", says="systemctl disable --now {target}", destructive=True)
        return [reset, *self.pods(ctx), *delete_files(self._paths_to_delete(ctx))]

    def command(self, ctx: Context) -> Script:
        return script("k3s-reset", paths="\n".join(self._paths_to_delete(ctx)))


class DeletePassword(Step):
    """Deletes the node's password from the cluster.

    The next agent of this name generates a new password, which the server would otherwise reject.
    """

    name = "delete-node-password"
    title = "Delete the k3s node password from the cluster"
    irreversible = True

    def _path(self, ctx: Context) -> str:
        return f"{SECRETS}/{ctx.node.kubernetes_name}.node-password.k3s"

    def is_in_use(self, ctx: Context) -> bool:
        return bool(other_claimant(ctx) or (ctx.node_object() and not ctx.will_change(node_reset.DeleteNode)))

    def check(self, ctx: Context) -> Verdict:
        if self.is_in_use(ctx) or not ctx.kube.get(self._path(ctx)):
            return Done()
        return Needed([delete_object("Secret", f"kube-system/{self._path(ctx).rpartition('/')[2]}")])

    def apply(self, ctx: Context) -> None:
        if secret := ctx.kube.get(self._path(ctx)):
            ctx.kube.delete(self._path(ctx), secret)


class DeleteOldPassword(DeletePassword):
    name = "delete-old-node-password"

    def is_in_use(self, ctx: Context) -> bool:
        return super().is_in_use(ctx) or membership.is_joined(ctx.facts)
