from collections.abc import Sequence

from controlplane.errors import Refusal
from nodes.models import Cluster, Layout, Node
from provisioning.engine.models import Run
from provisioning.steps.context import Step
from provisioning.steps.etcd import changes, endpoints
from provisioning.steps.etcd.quorum import KeepsQuorum
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import PruneSnapshots
from provisioning.steps.kinds import Preflight
from provisioning.workflows import scopes
from provisioning.workflows.base import Params, Scope, Workflow, hosts, noted


class EtcdAdd(Workflow[Params]):
    """Make a host a member of an external or colocated etcd, as a learner first."""

    name = "etcd-add"
    needs_kubeadm = True
    params = Params
    takes = "one"
    locks_cluster = True

    def scope(self, params: Params, nodes: list[Node], cluster: Cluster | None) -> Scope:
        scope = scopes.whole(cluster)
        if scope["layout"] == Layout.STACKED:
            raise Refusal(
                f"The etcd of {cluster} is stacked, so its members come with control planes.",
                "Run `join` with the role control-plane.",
                field="workflow",
            )
        return scope | {"nodes": noted(nodes), "member": ""}

    def steps(self, params: Params, run: Run) -> list[Step]:
        (host,), origin = hosts(run, "nodes"), changes.FromMembers(run.scope["etcd_virtual_ip"])
        return [
            Preflight(*changes.INSPECTIONS, changes.is_ours, changes.newcomer_inspections(host, origin)),
            KeepsQuorum(changes.change(host, None)),
            *changes.add(origin, run.cluster_id),
            *tell_api_servers(run, changes.wanted_endpoints(host, None)),
            PruneSnapshots(),
            RecordEtcd(always=True),
        ]


def tell_api_servers(run: Run, wanted: endpoints.Wanted, only: Sequence[Node] = ()) -> list[Step]:
    """Unless they use a virtual IP, or each its own stacked member."""
    if run.scope["etcd_virtual_ip"] or scopes.is_stacked(run):
        return []
    return endpoints.steps(only or hosts(run, "control_planes"), wanted)
