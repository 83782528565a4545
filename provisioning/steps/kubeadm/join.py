"""Running `kubeadm join`, and the steps that complete the new Node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nodes.desired import merged
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure, Transient
from provisioning.remote import paths, pki
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.kubelets import desired
from provisioning.state.registration import Registration
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import delete_files, kubeadm, write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent, write_secrets
from provisioning.steps.base.step_groups import JoinsCluster
from provisioning.steps.base.units import Unit
from provisioning.steps.host import runtime_in_effect
from provisioning.steps.kubeadm.host_registration import for_host, worker_address
from provisioning.steps.kubeadm.join_configuration import join_configuration
from provisioning.steps.kubeadm.reset import steps_to_undo_join
from provisioning.steps.node import bootstrap_token, certificate_approval
from provisioning.steps.node.cri_socket import CriSocket
from provisioning.steps.node.metadata import NodeMetadata
from provisioning.steps.node.readiness import NodeReady
from provisioning.steps.node.serving_certificate import ApproveServingCertificate

KUBELET_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
WRITE_CA = "Write the cluster's CA to {target}"
LEFT_OVER = "Delete {target}, left by an earlier join"
# A kubelet would present these certificates instead of requesting new ones, even if another CA issued them.
KUBELET_CERTIFICATES = (paths.KUBELET_CERTIFICATE, paths.KUBELET_SERVING_CERTIFICATE)
LEFTOVERS = (
    paths.CA_CERTIFICATE,
    paths.BOOTSTRAP_KUBECONFIG,
    paths.KUBELET_KUBECONFIG,
    *KUBELET_CERTIFICATES,
)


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
        CriSocket(),
        ApproveServingCertificate(registration.kubelet_args),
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
        copies = [write_file(path, WRITE_CA) for path in ca_copies(ctx)]
        return Needed([*delete_files(_leftovers(ctx), LEFT_OVER), *copies, *self._join_changes(ctx)])

    def apply(self, ctx: Context) -> None:
        copies = ca_copies(ctx)
        join = self._script(ctx, "kubeadm-join", leftovers=" ".join(_leftovers(ctx)), ca_copy="".join(copies))
        if copies:
            join = write_secrets(copies) + join
        try:
            with runtime_in_effect.leaving_containerd_alone(ctx):
                ctx.run_command(join, seconds=3 * ctx.timeout + 60, stoppable=True)
        except Transient:
            raise
        except Failure as problem:
            raise _unanswered_request(ctx) or problem from None

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return steps_to_undo_join()

    def _join_changes(self, ctx: Context) -> list[Change]:
        hashes = " ".join(pki.ca_hashes(ctx.cluster.ca_certificate))
        says = "Connect to {target} with the bootstrap token, and trust only the CA {new}"
        discovery = Change("discover-cluster", ctx.cluster.endpoint, new=hashes, says=says)
        return [discovery, kubeadm("join", self._configuration(ctx))]

    def _script(self, ctx: Context, name: str, **variables: str) -> Script:
        discovery = bootstrap_token.bootstrap_kubeconfig(ctx, bootstrap_token.CreateToken)
        join = script(name, configuration=self._configuration(ctx), discovery=discovery, **variables)
        return script("watch-kubelet") + join

    def _configuration(self, ctx: Context) -> str:
        node_ip = self.registration.node_ip or worker_address(ctx, self.registration)
        return join_configuration(
            ctx.cluster,
            ctx.node.kubernetes_name,
            for_host(ctx, replace(self.registration, node_ip=node_ip)),
            kubeadm=ctx.facts.versions.get("kubeadm", ctx.cluster.version),
            seconds=ctx.timeout,
        )


def _unanswered_request(ctx: Context) -> Failure | None:
    """kubeadm only reports a timeout if the cluster does not issue the kubelet's certificate."""
    requester = f"system:bootstrap:{ctx.outputs(bootstrap_token.CreateToken)['id']}"
    for request in certificate_approval.requests_of(ctx, KUBELET_SIGNER, requester)[:1]:
        if not request.get("status", {}).get("certificate"):
            return Failure(
                f"The kubelet on {ctx.node} requested its certificate, but {ctx.cluster} has not issued it. "
                f"The request is {request['metadata']['name']}.",
                "Check that kube-controller-manager is running, then resume the run.",
            )
    return None


def ca_copies(ctx: Context) -> dict[str, str]:
    """Return the extra copy of the CA that the kubelet needs, by path.

    With a custom certificatesDir, as in Kubespray, the kubelet reads the CA from a path that kubeadm does not
    write to.
    """
    configuration = merged(kubeadm_config.of_kubelets(ctx), desired.configuration(ctx.cluster, ctx.node))
    x509 = (configuration.get("authentication") or {}).get("x509") or {}
    path = x509.get("clientCAFile") or paths.CA_CERTIFICATE
    return {} if path == paths.CA_CERTIFICATE else {path: ctx.cluster.ca_certificate}


def _leftovers(ctx: Context) -> list[str]:
    return [path for path in LEFTOVERS if ctx.facts.has(path)]


class KubeletRuns(Unit):
    def __init__(self) -> None:
        super().__init__("kubelet", "Start the kubelet", "kubelet", enabled=None)

    def check(self, ctx: Context) -> Verdict:
        return Done() if ctx.will_change(KubeadmJoin) else super().check(ctx)
