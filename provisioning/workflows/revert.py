from collections.abc import Iterator

from nodes.models import Cluster, Node, NodeRole, NodeState
from provisioning.engine.models import Run
from provisioning.steps import distributions
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.node import node_identity, verification
from provisioning.steps.node.inventory import Record
from provisioning.steps.openyurt import hub_preflight, revert
from provisioning.steps.openyurt.node_labels import no_conversion_under_way
from provisioning.workflows.base.offers import NodePage, Offer, Place
from provisioning.workflows.base.params import Params, Verify
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.workflow import Workflow, refuse_k3s_server


class RevertParams(Params):
    verify: Verify = True


class Revert(Workflow[RevertParams, Scope]):
    """Turn an OpenYurt edge or cloud node back into a plain Kubernetes node. Containers that were given
    YurtHub's address are restarted.
    """

    name = "revert"
    disruptive = True
    params = RevertParams

    def with_defaults(self, params: RevertParams, node: Node, cluster: Cluster | None) -> RevertParams:
        refuse_k3s_server(node.role == NodeRole.CONTROL_PLANE, cluster)
        return params

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.is_managed_member and place.subject.state != NodeState.PLAIN:
            yield Offer("Revert", primary=True)

    def steps(self, params: RevertParams, scope: Scope, run: Run) -> list[Step]:
        distribution = distributions.of(run.cluster)
        inspections = (
            node_identity.identity,
            hub_preflight.runtime_and_hub_are_supported,
            no_conversion_under_way,
        )
        return [
            Preflight(*inspections, *distribution.hub_inspections(None)),
            Record(mode="plain"),
            *revert.revert_steps(distribution),
            *verification.steps(params.verify, was_edge=True),
        ]
