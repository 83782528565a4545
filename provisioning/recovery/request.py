"""The parameters and the scope of `recover`."""

from typing import Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Layout, Node, NodeRole
from provisioning.workflows.base import new_cluster
from provisioning.workflows.base.etcd_members import require_confirmed_snapshot
from provisioning.workflows.base.offers import known_layout
from provisioning.workflows.base.params import Params, PreflightCheck, Verify
from provisioning.workflows.base.scope import Host, JoiningHost, LayoutScope, control_planes
from provisioning.workflows.create_cluster_params import Address, Endpoint


class RecoverParams(Params):
    snapshot: str = Field(max_length=160, description="The name of the snapshot to recover from.")
    confirm: str = Field(
        max_length=320,
        description=(
            "Type the cluster's name to confirm that its control plane is lost for good, "
            "and with it everything that was written after the snapshot."
        ),
    )
    endpoint: Endpoint = Field(
        "",
        description=(
            "The host:port of your own load balancer for the API server. By default the endpoint stays. "
            "If it was the address of a lost host, it becomes that of the only new control-plane node."
        ),
    )
    virtual_ip: Address = Field(
        "",
        title="Virtual IP",
        description="The API server's virtual IP. Without `endpoint`, the default is the cluster's own.",
    )
    layout: Literal["stacked", "colocated", "external"] | None = Field(
        None, description="Where the new etcd runs. The default is the cluster's last known layout."
    )
    etcd_nodes: list[str] = Field(
        [],
        title="etcd nodes",
        max_length=7,
        description="The blank hosts that run etcd in the `external` layout.",
    )
    ignore_preflight_errors: list[PreflightCheck] = Field(
        [], max_length=20, description="The kubeadm preflight checks to treat as warnings, such as `NumCPU`."
    )
    verify: Verify = True

    def named_nodes(self) -> list[str]:
        return self.etcd_nodes


class RecoverScope(LayoutScope, frozen=True):
    planes: list[JoiningHost]
    members: list[Host]  # the hosts of an etcd that is not stacked
    old_hosts: list[Host]
    old_addresses: list[str]
    old_endpoint: str
    adopts_workers: bool  # the inventory has never had this cluster's nodes

    @property
    def needs_global_role(self) -> bool:
        return self.adopts_workers


def scope_for(params: RecoverParams, nodes: list[Node], cluster: Cluster) -> RecoverScope:
    require_confirmed_snapshot(cluster, params.snapshot, params.confirm)
    etcd_hosts = new_cluster.etcd_hosts(params.etcd_nodes, nodes)
    planes = [node for node in nodes if node not in etcd_hosts]
    layout = params.layout or (Layout.EXTERNAL if etcd_hosts else known_layout(cluster) or Layout.STACKED)
    _require_consistent(params, layout, planes, etcd_hosts)
    new_cluster.require_usable([*planes, *etcd_hosts], cluster)
    of_etcd = cluster.nodes.filter(etcd_members__isnull=False).exclude(role=NodeRole.WORKER).order_by("name")
    old = [
        node
        for node in dict.fromkeys([*control_planes(cluster), *of_etcd])
        if node not in (*planes, *etcd_hosts)
    ]
    members = {Layout.STACKED: [], Layout.COLOCATED: planes, Layout.EXTERNAL: etcd_hosts}
    return RecoverScope(
        nodes=Host.list_of([*planes, *etcd_hosts]),
        layout=str(layout),
        virtual_ip=params.virtual_ip or ("" if params.endpoint else cluster.virtual_ip),
        planes=JoiningHost.list_of(planes),
        members=Host.list_of(members[Layout(layout)]),
        old_hosts=Host.list_of(old),
        old_addresses=sorted(
            {one for node in old for one in (node.address, *node.node_ip.split(",")) if one}
        ),
        old_endpoint=cluster.endpoint or "".join(cluster.former_endpoints[-1:]),
        adopts_workers=not cluster.ca_certificate,
    )


def _require_consistent(
    params: RecoverParams, layout: str, planes: list[Node], etcd_hosts: list[Node]
) -> None:
    if not 1 <= len(planes) <= 7:
        cause = f"A recovery needs 1 to 7 new control-plane nodes, but the request has {len(planes)}."
        raise Refusal(
            cause, "Name only the blank hosts for the control plane, and no workers.", field="nodes"
        )
    if (layout == Layout.EXTERNAL) != bool(etcd_hosts):
        raise Refusal(
            "The external layout needs dedicated etcd hosts, and the other layouts cannot use them.",
            "Name blank hosts in `etcd_nodes`, or set `layout` to stacked or colocated and name none.",
            field="params.etcd_nodes",
        )
    if params.endpoint and params.virtual_ip:
        cause = "`endpoint` and `virtual_ip` cannot be used together."
        raise Refusal(cause, "Set only one of them.", field="params.endpoint")
