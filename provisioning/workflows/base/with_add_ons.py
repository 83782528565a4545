"""The scope of a run that installs add-ons, and the steps with which a first edge node brings OpenYurt."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from nodes.add_ons import AddOn
from nodes.models import HAS_NODE, JOINED, Cluster, NodeRole, NodeState
from provisioning.add_ons import desired
from provisioning.bundles.actions import bundle_store
from provisioning.engine.step_lists import each
from provisioning.steps.add_ons import install
from provisioning.steps.add_ons.status import Wanted
from provisioning.steps.base.context import RunInputs, Step
from provisioning.steps.host.images import AddOnImages
from provisioning.steps.openyurt import cluster_side
from provisioning.workflows.base.scope import Host, Scope, nodes_of
from provisioning.workflows.base.shared_reads import shared

InstallOpenYurt = Annotated[
    bool,
    Field(
        title="Install OpenYurt",
        description=(
            "Install OpenYurt if the cluster lacks it, even without a plan. A plan always offers that. "
            "It needs an admin of the cluster."
        ),
    ),
]


class AddOnScope(Scope, frozen=True):
    add_ons: list[AddOn] = []
    image_hosts: list[Host] = []  # these get the add-ons' images from loaded bundles

    def installation(self, wanted: list[Wanted]) -> list[Step]:
        return [*each(nodes_of(self.image_hosts), lambda: [AddOnImages()]), *install.steps(wanted)]


def fields_for(cluster: Cluster, add_ons: list[AddOn], *, on_workers: bool) -> dict[str, Any]:
    hosts = cluster.nodes.filter(HAS_NODE, state__in=JOINED).order_by("name")
    hosts = hosts if on_workers else hosts.filter(role=NodeRole.CONTROL_PLANE)
    is_bundled = add_ons and bundle_store().has_images_of_add_ons()
    return {"add_ons": add_ons, "image_hosts": Host.list_of(hosts if is_bundled else [])}


def has_openyurt(cluster: Cluster) -> bool:
    """Whether the inventory shows that. If it does not, only the cluster can tell."""
    return bool(cluster.pools) or cluster.nodes.filter(state__in=(NodeState.EDGE, NodeState.CLOUD)).exists()


@shared
def for_first_hub(cluster: Cluster) -> dict[str, Any]:
    """Return the scope's fields for a run that gives a node a hub. Such a run never upgrades OpenYurt."""
    if has_openyurt(cluster):
        return {}
    once = [one.model_copy(update={"once": True}) for one in desired.of_openyurt(cluster)]
    return fields_for(cluster, once, on_workers=False)


def openyurt_steps(scope: AddOnScope, *, is_requested: bool) -> list[Step]:
    if not (charts := cluster_side.wanted(scope.add_ons)):
        return []
    return [cluster_side.OfferInstallation(charts, is_requested=is_requested), *scope.installation(charts)]


def with_openyurt(inputs: RunInputs, scope: AddOnScope) -> RunInputs:
    return replace(
        inputs, brings_openyurt=partial(cluster_side.is_missing, cluster_side.wanted(scope.add_ons))
    )
