from collections.abc import Iterator

from controlplane.errors import Refusal
from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.batches import Rules
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.certificates import renewal, serving
from provisioning.steps.certificates.reading import RecordCertificates
from provisioning.steps.etcd import topology
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.host import host_preflight, manifest_copies
from provisioning.steps.node import node_identity
from provisioning.workflows.base.offers import CertificatesSection, Offer, Place
from provisioning.workflows.base.on_members import (
    BatchTargets,
    OnMembers,
    Part,
    RollingScope,
    is_vital,
    members,
    vital_first,
)
from provisioning.workflows.base.params import Params


class RenewCerts(OnMembers[Params, RollingScope]):
    """Renew the control-plane and etcd certificates, one host at a time. This also renews the admin
    certificate that Nodeyard uses.
    """

    name = "renew-certs"
    disruptive = True
    scope = RollingScope
    needs_kubeadm = True
    blocks_earlier_runs = False
    batch_rules = Rules(parallelism=1, max_failures=1)

    def for_cluster(self, params: Params, cluster: Cluster) -> BatchTargets:
        return vital_first(filter(is_vital, members(cluster)))

    def for_nodes(self, params: Params, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        if worker := next((node for node in nodes if not is_vital(node)), None):
            raise Refusal(
                f"{worker} is neither a control-plane node nor an etcd host, "
                "so it has no certificates to renew.",
                f"Leave out {worker}. "
                "Its kubelet renews its own certificate, and `repair` replaces an expired one.",
                field="nodes",
            )
        return vital_first(nodes)

    def make_scope(self, params: Params, nodes: list[Node], cluster: Cluster | None) -> RollingScope:
        return RollingScope.of(cluster, **RollingScope.fields_for(nodes, cluster))

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, CertificatesSection):
            subject = place.subject
            cluster = subject if isinstance(subject, Cluster) else subject.cluster
            is_worker = isinstance(subject, Node) and subject.role == NodeRole.WORKER
            if cluster and not cluster.is_k3s and not is_worker:
                yield Offer("Renew")

    def steps(self, params: Params, scope: RollingScope, run: Run) -> list[Step]:
        inspections = [
            node_identity.identity,
            host_preflight.machine,
            renewal.cas_are_current,
            topology.is_not_mixed,
        ]
        is_control_plane, stacked = scope.part == Part.CONTROL_PLANE, scope.is_stacked
        return [
            LockCluster(),
            Preflight(
                *inspections, *only_if(is_control_plane, renewal.kubeadm_can_renew, manifest_copies.problems)
            ),
            renewal.RenewEtcdCertificates(stacked=stacked),
            *only_if(is_control_plane, renewal.KubeadmRenew(stacked=stacked)),
            *only_if(is_control_plane, renewal.RenewAccess(renewal.KubeadmRenew)),
            *only_if(is_control_plane, serving.RestartControlPlane()),
            serving.PortsServe(stacked=stacked),
            *only_if(is_control_plane, serving.ReadyAgain()),
            RecordCertificates(),
            RecordEtcd(),
        ]
