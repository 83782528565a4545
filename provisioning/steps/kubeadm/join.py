"""Running `kubeadm join`, and the steps that complete the new Node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.scripts import script
from provisioning.state import membership, runtime
from provisioning.state.registration import Registration
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import delete_files, kubeadm, write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent, write_secrets
from provisioning.steps.base.step_groups import JoinsCluster
from provisioning.steps.base.units import Unit
from provisioning.steps.kubeadm.join_configuration import join_configuration
from provisioning.steps.kubeadm.reset import steps_to_undo_join
from provisioning.steps.node import bootstrap_token
from provisioning.steps.node.metadata import NodeMetadata
from provisioning.steps.node.readiness import NodeReady

LEFT_OVER = "Delete {target}, left by an interrupted join"
LEFTOVERS = (paths.CA_CERTIFICATE, paths.BOOTSTRAP_KUBECONFIG, paths.KUBELET_KUBECONFIG)


def steps(registration: Registration, kubeadm: Sequence[Step] = ()) -> list[Step]:
    """Return the join's steps. A control-plane node passes its own join steps as `kubeadm`."""
    return [
        bootstrap_token.CreateToken(),
        *(kubeadm or [KubeadmJoin(registration)]),
        bootstrap_token.DeleteToken(),
        # kubeadm does the next two steps itself, unless it is interrupted.
        Absent(
            "bootstrap-file", "Delete the kubelet's copy of the bootstrap token", [paths.BOOTSTRAP_KUBECONFIG]
        ),
        KubeletRuns(),
        NodeReady(),
        NodeMetadata(
            "labels-and-taints", "Set the node's labels and taints", registration.labels, registration.taints
        ),
    ]


class KubeadmJoin(JoinsCluster):
    name = "kubeadm-join"
    title = "Join the cluster with kubeadm"

    def __init__(self, registration: Registration) -> None:
        self.registration = registration

    def check(self, ctx: Context) -> Verdict:
        if membership.is_joined(ctx.facts):
            return Done()
        copies = [write_file(path, "Write the cluster's CA to {target}") for path in _ca_copies(ctx)]
        join = kubeadm("join", self._configuration(ctx, "[hidden]"))
        return Needed([*delete_files(_leftovers(ctx), LEFT_OVER), *copies, join])

    def apply(self, ctx: Context) -> None:
        configuration = self._configuration(ctx, bootstrap_token.live_token(ctx))
        join = script("kubeadm-join", configuration=configuration, leftovers=" ".join(_leftovers(ctx)))
        if copies := _ca_copies(ctx):
            join = write_secrets(copies) + join
        ctx.run_command(join, seconds=3 * ctx.timeout + 60, stoppable=True)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return steps_to_undo_join()

    def _configuration(self, ctx: Context, secret: str) -> str:
        registration, node = replace(self.registration, cri_socket=runtime.of(ctx.facts).socket), ctx.node
        # With a cloud provider, the kubelet reports no address until the provider has initialized the Node.
        if ctx.cluster.cloud_provider and not registration.node_ip and ctx.facts.owns(node.address):
            registration = replace(registration, node_ip=node.address)
        kubeadm = ctx.facts.versions.get("kubeadm", ctx.cluster.version)
        return join_configuration(
            ctx.cluster,
            node.kubernetes_name,
            registration,
            kubeadm=kubeadm,
            token=secret,
            seconds=ctx.timeout,
        )


def _ca_copies(ctx: Context) -> dict[str, str]:
    """Return the extra copy of the CA that the kubelet needs, by path.

    With a custom certificatesDir, as in Kubespray, the kubelet reads the CA from a path that kubeadm does not
    write to.
    """
    x509 = (kubeadm_config.of_kubelets(ctx).get("authentication") or {}).get("x509") or {}
    path = x509.get("clientCAFile") or paths.CA_CERTIFICATE
    return {} if path == paths.CA_CERTIFICATE else {path: ctx.cluster.ca_certificate}


def _leftovers(ctx: Context) -> list[str]:
    return [path for path in LEFTOVERS if ctx.facts.has(path)]


class KubeletRuns(Unit):
    def __init__(self) -> None:
        super().__init__("kubelet", "Start the kubelet", "kubelet", enabled=None)

    def check(self, ctx: Context) -> Verdict:
        return Done() if ctx.will_change(KubeadmJoin) else super().check(ctx)
