from collections.abc import Iterator

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Node
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import each, only_if
from provisioning.steps.api_server.readiness import ApiServerReady
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight, at
from provisioning.steps.etcd import defrag, snapshots, topology
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.maintenance import etcd_quota
from provisioning.workflows.base.offers import EtcdSection, Offer, Place, known_layout
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Host, LayoutScope, nodes_of
from provisioning.workflows.base.targets import WholeCluster
from provisioning.workflows.base.workflow import Workflow


class DefragParams(Params):
    min_free_mib: int = Field(
        100,
        ge=0,
        le=8192,
        title="Least space to free",
        description=(
            "Defragment a member only if that frees this many MiB, or a tenth of its quota. "
            "Under a NOSPACE alarm, every member is defragmented."
        ),
    )
    quota_mib: int | None = Field(
        None,
        ge=16,
        le=16384,
        title="New quota",
        description=(
            "Raise the size at which etcd refuses writes to this many MiB, which restarts one member at a "
            "time. etcd's default is 2048, and it advises at most 8192."
        ),
    )


class DefragScope(LayoutScope, frozen=True):
    member_hosts: list[Host] = []  # only if the quota changes


class EtcdDefrag(Workflow[DefragParams, DefragScope]):
    """Free the unused space in etcd's database, one member at a time. If etcd is full, this also disarms its
    alarm and checks that it takes writes again.
    """

    name = "etcd-defrag"
    params = DefragParams
    scope = DefragScope
    needs_kubeadm = True
    blocks_earlier_runs = False
    targets = WholeCluster()

    def make_scope(self, params: DefragParams, nodes: list[Node], cluster: Cluster | None) -> DefragScope:
        assert cluster
        if not params.quota_mib:
            return DefragScope()
        members = list(cluster.etcd_members.select_related("node").order_by("is_leader", "name"))
        if hostless := next((one for one in members if one.node is None), None):
            cause = f"Nodeyard does not know which host runs the etcd member {hostless}."
            raise Refusal(cause, "Run `adopt` to find the host.", field="params.quota_mib")
        return DefragScope.of(cluster, member_hosts=Host.list_of(one.node for one in members if one.node))

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, EtcdSection) and known_layout(place.subject):
            yield Offer("Defragment")

    def steps(self, params: DefragParams, scope: DefragScope, run: Run) -> list[Step]:
        hosts, quota = nodes_of(scope.member_hosts), (params.quota_mib or 0) * defrag.MIB
        raises = each(hosts, lambda: _raise_quota(quota, is_stacked=scope.is_stacked))
        return [
            LockCluster(),
            Preflight(
                defrag.members_are_ready,
                snapshots.storage_is_usable,
                *only_if(quota, topology.layout_is(scope.cluster_layout)),
                at(hosts, etcd_quota.can_be_raised(quota)),
            ),
            defrag.Compact(params.min_free_mib),
            *snapshots.with_snapshot(defrag.Defragment(params.min_free_mib)),
            *raises,
            defrag.Disarm(),
            defrag.ProveWrite(defrag.Defragment, defrag.Disarm, *raises),
            *only_if(quota and scope.is_stacked, etcd_quota.StoreQuota(quota)),
            snapshots.PruneSnapshots(),
            RecordEtcd(always_runs=True),
        ]


def _raise_quota(quota: int, *, is_stacked: bool) -> list[Step]:
    """The kubelet restarts an API server whose stacked member has been away for long."""
    return [etcd_quota.SetQuota(quota), *only_if(is_stacked, ApiServerReady(etcd_quota.SetQuota))]
