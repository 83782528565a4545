from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from nodes.models import Cluster, Mode, Node, NodeRole, NodeState
from provisioning.engine.models import Run
from provisioning.steps import distributions
from provisioning.steps.base.context import RunInputs, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.node import node_identity, verification
from provisioning.steps.node.inventory import Record
from provisioning.steps.openyurt import convert, hub_preflight
from provisioning.workflows.base import hub_params, with_add_ons
from provisioning.workflows.base.offers import FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.params import Params, Pool, Verify
from provisioning.workflows.base.with_add_ons import AddOnScope, InstallOpenYurt
from provisioning.workflows.base.workflow import Workflow, refuse_k3s_server


def _without_default(schema: dict[str, Any]) -> None:
    """Hide the default from the schema, because a form would otherwise send it for cloud nodes too."""
    del schema["default"]


class ConvertParams(Params):
    mode: Literal["edge", "cloud"] = Field(
        "edge",
        json_schema_extra=_without_default,
        description=(
            "The kind of OpenYurt node. Only an `edge` node caches API responses on disk, so that it can "
            "work while offline. The default is `edge`, but a cloud node stays a cloud node."
        ),
    )
    pool: Pool = ""
    hub_form: hub_params.Form = None
    hub_identity: hub_params.Identity = None
    hub_clients: hub_params.Clients = None
    autonomy: hub_params.Autonomy = ""
    install_openyurt: InstallOpenYurt = False
    verify: Verify = True


class Convert(Workflow[ConvertParams, AddOnScope]):
    """Convert a node to an OpenYurt edge or cloud node. On a node that is already converted, this changes its
    pool, autonomy or YurtHub settings.
    """

    name = "convert"
    disruptive = True
    params = ConvertParams
    scope = AddOnScope
    form = FormLayout(in_view=("mode", "pool", "autonomy"), groups={"YurtHub": hub_params.FORM_GROUP})

    def with_defaults(self, params: ConvertParams, node: Node, cluster: Cluster | None) -> ConvertParams:
        is_control_plane = node.role == NodeRole.CONTROL_PLANE
        refuse_k3s_server(is_control_plane, cluster)
        if "mode" not in params.model_fields_set and node.mode == Mode.CLOUD:
            params = params.model_copy(update={"mode": "cloud"})
        return hub_params.completed(params, node, cluster, control_plane=is_control_plane)

    def make_scope(self, params: ConvertParams, nodes: list[Node], cluster: Cluster | None) -> AddOnScope:
        assert cluster
        return AddOnScope(**with_add_ons.for_first_hub(cluster))

    def inputs(self, params: ConvertParams, scope: AddOnScope, run: Run) -> RunInputs:
        return with_add_ons.with_openyurt(super().inputs(params, scope, run), scope)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.is_managed_member:
            if place.subject.state == NodeState.PLAIN:
                yield Offer("Convert", primary=place.subject.ready is not False)
            else:
                yield Offer("Change YurtHub or pool", {"mode": place.subject.state})

    def steps(self, params: ConvertParams, scope: AddOnScope, run: Run) -> list[Step]:
        setup = hub_params.setup_of(params, run.node.node_ip if run.node else "")
        distribution = distributions.of(run.cluster)
        inspections = convert.inspections_for(setup, distribution)
        return [
            Preflight(
                node_identity.identity,
                hub_preflight.is_member,
                *inspections,
                warning=hub_preflight.version_warning,
            ),
            *with_add_ons.openyurt_steps(scope, is_requested=params.install_openyurt),
            Record(cluster=run.cluster_id, **hub_params.desired(setup)),
            *convert.steps_for(setup, distribution),
            *verification.steps(params.verify),
        ]
