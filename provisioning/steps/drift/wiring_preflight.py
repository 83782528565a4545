"""The preflight checks before a node's wiring is brought to its desired state."""

from nodes.models import Cluster
from provisioning.state.hub_setup import HubSetup
from provisioning.steps import distributions
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.openyurt import convert, hub_preflight
from provisioning.steps.openyurt.node_labels import no_conversion_under_way


class WiringPreflight(Preflight):
    """A separate preflight, because it needs the API server, which earlier steps may have to repair."""

    name = "wiring-preflight"
    title = "Check the host and the cluster for YurtHub"

    def __init__(self, hub: HubSetup | None, cluster: Cluster | None) -> None:
        distribution = distributions.of(cluster)
        if hub:
            super().__init__(*convert.inspections_for(hub, distribution))
        else:
            supported = hub_preflight.runtime_and_hub_are_supported
            super().__init__(supported, no_conversion_under_way, *distribution.hub_inspections(None))
