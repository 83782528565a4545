import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from controlplane.errors import Refusal
from nodes import releases
from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.batches import Rules
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import each, only_if
from provisioning.state.versions import numbers
from provisioning.steps.api_server.readiness import ApiServerReady
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection, Preflight, at, can_be_planned
from provisioning.steps.certificates.reading import RecordCertificates
from provisioning.steps.certificates.renewal import RenewAccess
from provisioning.steps.cluster.creation import RecordCluster
from provisioning.steps.etcd import snapshots
from provisioning.steps.etcd.programs import oldest_for
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.host import images
from provisioning.steps.maintenance import disruption, drain_policies
from provisioning.steps.node import node_identity, verification
from provisioning.steps.node.cri_socket import CriSocket
from provisioning.steps.upgrade import cluster as cluster_upgrade
from provisioning.steps.upgrade import etcd, node, programs
from provisioning.workflows.base.offers import ClusterPage, FormLayout, Offer, Place
from provisioning.workflows.base.on_members import (
    BatchTargets,
    DrainPolicy,
    Members,
    OnMembers,
    Part,
    RollingScope,
    drain_policy,
)
from provisioning.workflows.base.params import Params, PreflightCheck, Verify
from provisioning.workflows.base.scope import Host, control_planes, nodes_of


def _release(text: str) -> str:
    if text and not re.fullmatch(r"v?[0-9]{1,3}(\.(0|[1-9][0-9]{0,2})){2}", text):
        raise ValueError(f"{text!r:.40} is not a release version. Write it like v1.33.4.")
    return text and f"v{text.removeprefix('v')}"


Release = Annotated[str, AfterValidator(_release)]


class UpgradeParams(Params):
    version: Release = Field(
        min_length=1,
        description=(
            "The Kubernetes version to upgrade to, such as v1.33.4. "
            "It must be a later patch release, or a release of the next minor version."
        ),
    )
    drain: DrainPolicy = None
    without: list[str] = Field(
        [], max_length=1000, description="The names of workers to leave at their current version."
    )
    etcd_version: Release = Field(
        "",
        title="etcd version",
        description=(
            "The version to upgrade etcd to, if Nodeyard manages etcd. "
            "By default, etcd is upgraded only if the new Kubernetes version requires it."
        ),
    )
    ignore_preflight_errors: list[PreflightCheck] = Field(
        [],
        max_length=20,
        description=(
            f"The kubeadm preflight checks to treat as warnings. Add `{cluster_upgrade.OPENYURT_CHECK}` to "
            "skip Nodeyard's check that YurtHub supports the new version."
        ),
    )
    patches: str = Field(
        "",
        pattern=r"^(/[\w./-]*)?$",
        max_length=201,
        description="The path of a directory with kubeadm patches. It must exist on every host.",
    )
    verify: Verify = True

    def named_nodes(self) -> list[str]:
        return self.without


class UpgradeScope(RollingScope, frozen=True):
    # In the cluster's run:
    control_planes: list[Host] = []
    etcd_version: str = ""  # empty unless Nodeyard upgrades etcd itself
    member_hosts: list[Host] = []
    # In a control-plane node's run:
    first: bool = False
    last: bool = False


class Upgrade(OnMembers[UpgradeParams, UpgradeScope]):
    """Upgrade a cluster to a later patch release or the next minor version: first etcd if necessary, then all
    control-plane nodes, then the workers.
    """

    name = "upgrade"
    params = UpgradeParams
    scope = UpgradeScope
    targets = Members(
        "Workers to upgrade",
        "Node names, separated by spaces. Leave this empty for all workers. "
        "All control-plane nodes are upgraded.",
    )
    form = FormLayout(in_view=("version", "drain", "without"))
    destructive = disruptive = needs_kubeadm = True
    same_for_all = ("version", "etcd_version", "without")
    batch_rules = Rules(parallelism=1, max_failures=1)

    def for_nodes(self, params: UpgradeParams, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        """`nodes` chooses only the workers. All control-plane nodes are always upgraded."""
        cluster = cluster or next((one.cluster for one in nodes if one.cluster), None)
        if cluster is None:
            raise Refusal(
                "`upgrade` needs a cluster.", "Set `cluster` to the name of a cluster.", field="cluster"
            )
        if outsider := next((one for one in nodes if one.cluster != cluster), None):
            raise Refusal(
                f"{outsider} is not in the cluster {cluster}.",
                "Upgrade one cluster at a time.",
                field="nodes",
            )
        known = set(cluster.nodes.filter(role=NodeRole.WORKER).values_list("name", flat=True))
        if unknown := sorted(set(params.without) - known):
            cause = f"{unknown[0]!r:.80} is not a worker of {cluster}."
            raise Refusal(
                cause,
                "List only workers in `without`. All control-plane nodes are upgraded.",
                field="params.without",
            )
        workers = [one for one in nodes if one.role == NodeRole.WORKER and one.name not in params.without]
        return [cluster, *control_planes(cluster), *workers]

    def with_defaults(self, params: UpgradeParams, node: Node, cluster: Cluster | None) -> UpgradeParams:
        return params.model_copy(update={"drain": params.drain or drain_policy(node, cluster)})

    def make_scope(self, params: UpgradeParams, nodes: list[Node], cluster: Cluster | None) -> UpgradeScope:
        assert cluster
        fields, all_control_planes = UpgradeScope.fields_for(nodes, cluster), control_planes(cluster)
        if not nodes:
            if problem := cluster_upgrade.version_problem(cluster.version, params.version):
                if_outdated = (
                    f"If {cluster} is not at {cluster.version}, run `adopt` to read its version again."
                )
                raise Refusal(problem.cause, f"{problem.remedy} {if_outdated}", field="params.version")
            fields |= _etcd_upgrade_fields(params, cluster)
            return UpgradeScope.of(cluster, control_planes=Host.list_of(all_control_planes), **fields)
        (target,) = nodes
        if target.role != NodeRole.CONTROL_PLANE:
            return UpgradeScope(part=Part.WORKER, vital=False, nodes=fields["nodes"])
        return UpgradeScope(
            **fields, first=target == all_control_planes[0], last=target == all_control_planes[-1]
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, ClusterPage) and place.is_adopted_kubeadm:
            yield Offer("Upgrade")

    def steps(self, params: UpgradeParams, scope: UpgradeScope, run: Run) -> list[Step]:
        if scope.part == Part.CLUSTER:
            return _for_cluster(params, scope)
        if scope.part == Part.CONTROL_PLANE:
            return _for_control_plane(params, scope)
        return _for_worker(params)


def _etcd_upgrade_fields(params: UpgradeParams, cluster: Cluster) -> dict[str, Any]:
    """Return the scope's `etcd_version` and `member_hosts`. Both are empty if etcd is not upgraded."""
    members = list(cluster.etcd_members.select_related("node").order_by("name"))
    is_managed = bool(members) and all(member.is_managed and member.node for member in members)
    if params.etcd_version and not is_managed:
        raise Refusal(
            f"Nodeyard does not manage the etcd of {cluster}, so it cannot choose its version.",
            "Leave out `etcd_version`. If etcd is stacked, kubeadm upgrades it.",
            field="params.etcd_version",
        )
    if params.etcd_version and numbers(params.etcd_version) < numbers(oldest := oldest_for(params.version)):
        cause = f"Kubernetes {params.version} needs etcd {oldest} or later."
        raise Refusal(cause, f"Set `etcd_version` to {oldest} or later.", field="params.etcd_version")
    needed = etcd.needed_for(params.version, (member.version for member in members)) if is_managed else ""
    version = params.etcd_version or needed
    hosts = [member.node for member in members if member.node] if version else []
    return {"etcd_version": version, "member_hosts": Host.list_of(hosts)}


def _for_cluster(params: UpgradeParams, scope: UpgradeScope) -> list[Step]:
    version, etcd_version = params.version, scope.etcd_version
    control_plane_nodes, member_hosts = nodes_of(scope.control_planes), nodes_of(scope.member_hosts)
    upgrade = cluster_upgrade.Upgrade(
        version, etcd_version, scope.cluster_layout, control_plane_nodes, params.ignore_preflight_errors
    )
    return [
        LockCluster(),
        Preflight(
            *upgrade.inspections,
            snapshots.storage_is_usable,
            at(control_plane_nodes, node.can_upgrade_to(version), _programs_are_available(version)),
            at(
                member_hosts,
                etcd.settings_are_supported(etcd_version),
                downloadable(etcd.program(etcd_version)),
            ),
            warning=lambda _: releases.untested_warning(version),
        ),
        cluster_upgrade.ListSideEffects(upgrade),
        snapshots.SnapshotBefore(cluster_upgrade.UpgradeIsNeeded(upgrade)),
        *each(member_hosts, partial(etcd.steps, etcd_version)),
        snapshots.PruneSnapshots(),
        RecordEtcd(always_runs=True),
    ]


def _for_control_plane(params: UpgradeParams, scope: UpgradeScope) -> list[Step]:
    return [
        LockCluster(),
        Preflight(*_node_inspections(params, is_worker=False)),
        node.IsHealthy(),
        disruption.CheckDisruption(),
        images.BundledImages(control_plane=True, version=params.version),
        programs.LockIsFree(),
        programs.UpgradeKubeadm(params.version),
        CriSocket(),
        _kubeadm_upgrade(params, is_control_plane=True, is_first=scope.first),
        node.KeepRedirect(),
        RenewAccess(node.KubeadmUpgrade),
        *_drain_and_upgrade_kubelet(params),
        ApiServerReady(node.KubeadmUpgrade),
        disruption.MemberHealthy(node.KubeadmUpgrade),
        *only_if(scope.last, RecordCluster(version=params.version), RecordEtcd()),
        RecordCertificates(),
    ]


def _for_worker(params: UpgradeParams) -> list[Step]:
    return [
        Preflight(*_node_inspections(params, is_worker=True)),
        node.IsHealthy(),
        images.BundledImages(control_plane=False, version=params.version),
        programs.LockIsFree(),
        programs.UpgradeKubeadm(params.version),
        CriSocket(),
        _kubeadm_upgrade(params, is_control_plane=False, is_first=False),
        node.KeepRedirect(),
        *_drain_and_upgrade_kubelet(params),
        RecordCertificates(),
    ]


def _programs_are_available(version: str) -> Inspection:
    return can_be_planned(programs.UpgradeKubeadm(version), programs.UpgradeKubelet(version))


def _node_inspections(params: UpgradeParams, *, is_worker: bool) -> list[Inspection]:
    assert params.drain
    return [
        node_identity.identity,
        node.can_upgrade_to(params.version),
        *only_if(is_worker, node.control_planes_have(params.version)),
        _programs_are_available(params.version),
        drain_policies.can_be_drained(params.drain, partial(node.kubelet_is_behind, params.version)),
    ]


def _kubeadm_upgrade(params: UpgradeParams, *, is_control_plane: bool, is_first: bool) -> Step:
    ignored = [name for name in params.ignore_preflight_errors if name != cluster_upgrade.OPENYURT_CHECK]
    return node.KubeadmUpgrade(params.version, is_control_plane, is_first, ignored, params.patches)


def _drain_and_upgrade_kubelet(params: UpgradeParams) -> list[Step]:
    assert params.drain
    steps = [
        programs.UpgradeKubelet(params.version),
        node.RestartKubelet(),
        node.KubeletIsNew(params.version),
        *verification.steps(params.verify),
    ]
    return drain_policies.around(steps, params.drain, partial(node.kubelet_is_behind, params.version))
