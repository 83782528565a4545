from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes import releases, validators
from nodes.models import Cluster, Layout, Mode, Node, NodeRole
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.state.registration import Registration
from provisioning.steps import distributions
from provisioning.steps.base.context import Context, RunInputs, Step
from provisioning.steps.base.preflight import Inspection, Preflight
from provisioning.steps.control_plane import join as control_plane
from provisioning.steps.control_plane import preflight
from provisioning.steps.distributions import Distribution
from provisioning.steps.etcd.quorum import KeepsQuorum
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import PruneSnapshots
from provisioning.steps.host import host_setup
from provisioning.steps.kubeadm import join_preflight
from provisioning.steps.node import kubelet_settings, node_identity, verification
from provisioning.steps.node.inventory import Record, RecordPeer
from provisioning.steps.openyurt import convert, hub_preflight, openyurt_settings
from provisioning.steps.site_scripts.points import AfterJoin, BeforeJoin
from provisioning.workflows.base import hub_params
from provisioning.workflows.base.offers import ClusterPage, FormLayout, NodePage, Offer, Place, known_layout
from provisioning.workflows.base.params import Params, Pool, PreflightCheck, Verify, checked_by
from provisioning.workflows.base.scope import LayoutScope
from provisioning.workflows.base.workflow import Workflow, refuse_k3s_server

FROM_NODE = {"labels", "taints", "node_ip", "provider_id", "kubelet_args"}
AS_CONTROL_PLANE = {"role": NodeRole.CONTROL_PLANE.value}


class JoinParams(Params):
    role: Literal["worker", "control-plane"] = Field(
        "worker", description="Whether the host joins as a worker or as a control-plane node."
    )
    mode: Literal["plain", "edge", "cloud"] | None = Field(
        None,
        description=(
            "`plain` joins an ordinary Kubernetes node. `edge` and `cloud` also convert it to an OpenYurt "
            "node. The default is the node's mode in the inventory."
        ),
    )
    pool: Pool = ""
    labels: Annotated[dict[str, str], checked_by(validators.validate_labels)] = Field(
        {}, description="Labels to set on the Node, in addition to the node's labels in the inventory."
    )
    taints: Annotated[list[str], checked_by(validators.validate_taints)] = Field(
        [],
        description=(
            "Taints to set on the Node, each as `key=value:Effect`. "
            "The default is the node's taints in the inventory."
        ),
    )
    node_ip: Annotated[str, checked_by(validators.validate_ip)] = Field(
        "",
        title="Node IP",
        description=(
            "The IP address that the kubelet registers for the Node. The default is the node's value in "
            "the inventory. If that is empty, the address is chosen automatically."
        ),
    )
    provider_id: Annotated[str, checked_by(validators.validate_argument_value)] = Field(
        "",
        title="Provider ID",
        description=(
            "The ID by which a cloud provider knows the machine. "
            "The default is the node's value in the inventory."
        ),
        max_length=512,
    )
    kubelet_args: Annotated[dict[str, str], checked_by(validators.validate_kubelet_arguments)] = Field(
        {},
        description="Additional kubelet flags, on top of those of the cluster and the node in the inventory.",
    )
    ignore_preflight_errors: list[PreflightCheck] = Field(
        [],
        max_length=20,
        description="The kubeadm preflight checks to treat as warnings, such as `SystemVerification`.",
    )
    hub_form: hub_params.Form = None
    hub_identity: hub_params.Identity = None
    hub_clients: hub_params.Clients = None
    autonomy: hub_params.Autonomy = ""
    verify: Verify = True


def in_pool(inputs: RunInputs, params: JoinParams) -> RunInputs:
    """Let a plan see the kubelet settings of the pool that the node will be in."""
    return replace(inputs, node_edits={"mode": params.mode, "pool": params.pool} if params.mode else {})


class Join(Workflow[JoinParams, LayoutScope]):
    """Join a host to a cluster as a worker or a control-plane node, and verify that it runs pods."""

    name = "join"
    params = JoinParams
    scope = LayoutScope
    form = FormLayout(
        in_view=("role", "mode", "pool", "labels", "taints"),
        groups={"YurtHub": (*hub_params.FORM_GROUP, "autonomy")},
    )

    def with_defaults(self, params: JoinParams, node: Node, cluster: Cluster | None) -> JoinParams:
        if node.role == NodeRole.CONTROL_PLANE and params.role == NodeRole.WORKER:
            remedy = "Set `role` to control-plane, or change the node's role in the inventory."
            raise Refusal(f"{node} is a control-plane node, but `role` is worker.", remedy, field="nodes")
        is_control_plane = params.role == NodeRole.CONTROL_PLANE
        refuse_k3s_server(is_control_plane, cluster)
        if not _keeps_unmanaged_hub(params, node, cluster):
            params = params.model_copy(update={"mode": params.mode or str(node.mode)})
            params = hub_params.completed(params, node, cluster, control_plane=is_control_plane)
        defaults = {
            "labels": node.labels | params.labels,
            "kubelet_args": node.kubelet_args | params.kubelet_args,
            "taints": params.taints or node.taints,
            "node_ip": params.node_ip or node.node_ip,
            "provider_id": params.provider_id or node.provider_id,
        }
        return self.parse(params.model_dump() | defaults)

    def make_scope(self, params: JoinParams, nodes: list[Node], cluster: Cluster | None) -> LayoutScope:
        return LayoutScope.of(cluster) if params.role == NodeRole.CONTROL_PLANE else LayoutScope()

    def inputs(self, params: JoinParams, scope: LayoutScope, run: Run) -> RunInputs:
        return in_pool(super().inputs(params, scope, run), params)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, ClusterPage) and place.is_adopted_kubeadm:
            yield Offer("Join a worker")
            yield Offer("Join a control plane", AS_CONTROL_PLANE)
        elif isinstance(place, ClusterPage) and place.is_adopted:
            yield Offer("Join an agent")
        elif isinstance(place, NodePage) and place.is_managed_node:
            if not place.is_joined:
                yield Offer("Join", place.role_param, primary=True)
        elif isinstance(place, NodePage) and _runs_only_colocated_etcd(place):
            yield Offer("Join as control plane", AS_CONTROL_PLANE, primary=True)

    def worker_inspections(self, params: JoinParams, run: Run) -> list[Inspection]:
        """Return the checks of a worker's join, for a host that will be given another Node's name."""
        registration, distribution = _registration(params), distributions.of(run.cluster)
        inspections = [*distribution.join_inspections(registration), *_for_mode(params, distribution)[1]]
        return [
            node_identity.is_unjoined,
            *(one for one in inspections if one is not node_identity.name_is_free),
        ]

    def steps(self, params: JoinParams, scope: LayoutScope, run: Run) -> list[Step]:
        registration, distribution = _registration(params), distributions.of(run.cluster)
        settings, inspections, conversion = _for_mode(params, distribution)
        desired = params.model_dump(include={*FROM_NODE, "role"}) | {"cluster": run.cluster_id} | settings
        inspections.append(kubelet_settings.are_in_effect_if_joined(registration))
        warning = partial(_version_warning, is_openyurt=bool(conversion))
        if params.role == NodeRole.WORKER:
            return [
                Preflight(*distribution.join_inspections(registration), *inspections, warning=warning),
                Record(**desired),
                BeforeJoin(params.labels),
                *distribution.join(registration),
                kubelet_settings.Verify(registration),
                *conversion,
                *verification.steps(params.verify),
                AfterJoin(params.labels),
            ]
        inspections = [*join_preflight.inspections(registration), *inspections]
        return [
            LockCluster(),
            Preflight(*inspections, *preflight.for_join(registration, scope.cluster_layout), warning=warning),
            KeepsQuorum(partial(control_plane.change, stacked=scope.is_stacked)),
            RecordPeer(**desired),
            BeforeJoin(params.labels),
            *host_setup.steps(control_plane=True, kubelet_args=registration.kubelet_args),
            *control_plane.steps(registration, scope.cluster_layout),
            kubelet_settings.Verify(registration),
            *conversion,
            *verification.steps(params.verify),
            AfterJoin(params.labels),
            PruneSnapshots(),
            RecordEtcd(always_runs=True),
        ]


def _registration(params: JoinParams) -> Registration:
    return Registration(**params.model_dump(include={*FROM_NODE, "ignore_preflight_errors"}))


def _for_mode(
    params: JoinParams, distribution: Distribution
) -> tuple[dict[str, str], list[Inspection], list[Step]]:
    """Return what `mode` adds to a join: settings for the inventory, preflight checks, and final steps."""
    if params.mode is None:  # the node keeps a YurtHub that another tool set up
        return {}, [openyurt_settings.are_in_effect], []
    if params.mode == Mode.PLAIN:
        return {"mode": params.mode}, [openyurt_settings.is_plain], []
    setup = hub_params.setup_of(params, params.node_ip)
    inspections = convert.inspections_for(setup, distribution)
    return hub_params.desired(setup), inspections, convert.steps_for(setup, distribution)


def _version_warning(ctx: Context, *, is_openyurt: bool) -> str:
    of_hub = hub_preflight.version_warning(ctx) if is_openyurt else ""
    return f"{releases.untested_warning(ctx.version)} {of_hub}".strip()


def _runs_only_colocated_etcd(page: NodePage) -> bool:
    is_etcd_host = page.subject.role == NodeRole.ETCD and page.has_etcd_member
    return is_etcd_host and known_layout(page.subject.cluster) == Layout.COLOCATED


def _keeps_unmanaged_hub(params: JoinParams, node: Node, cluster: Cluster | None) -> bool:
    """Whether to keep a YurtHub that another tool set up. The run's `mode` then stays None.

    Only an explicit parameter replaces such a YurtHub. A default never does.
    """
    is_requested = any(params.model_dump(include={"mode", *hub_params.NAMES}).values())
    is_converted = node.state == node.mode or node.role == NodeRole.CONTROL_PLANE
    is_member = node.is_member and node.cluster == cluster
    return not is_requested and is_member and is_converted and openyurt_settings.is_wired_by_others(node)
