from collections.abc import Iterator
from functools import partial

from pydantic import Field

from controlplane.accounts.models import Role
from controlplane.errors import Refusal
from nodes.add_ons import MAX_ADD_ONS, OF_OPENYURT, AddOn
from nodes.models import Cluster, Node
from provisioning.add_ons import desired
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.errors import Failure, PlanOutdated
from provisioning.steps.add_ons.deletions import Uninstall
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.drift.comparison import CompareAgain
from provisioning.steps.openyurt import cluster_side
from provisioning.workflows.base import with_add_ons
from provisioning.workflows.base.offers import AddOnsSection, Offer, Place
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.targets import WholeCluster
from provisioning.workflows.base.with_add_ons import AddOnScope
from provisioning.workflows.base.workflow import Workflow


class AddOnsParams(Params):
    only: list[str] = Field(
        [],
        max_length=MAX_ADD_ONS,
        description="The names of the add-ons to apply. The default is all of them.",
    )
    openyurt: bool = Field(
        False,
        title="OpenYurt",
        description="Also install yurt-manager and YurtHub's cluster objects, unless the cluster has them.",
    )
    remove: list[str] = Field(
        [],
        max_length=MAX_ADD_ONS,
        description="The names of add-ons to uninstall, which the cluster no longer lists. CRDs are kept.",
    )
    take_ownership: bool = Field(
        False, description="Take over Helm releases and objects of the same names that others have installed."
    )


class AddOnsScope(AddOnScope, frozen=True):
    unlisted: list[str] = []  # installed, but no longer wanted
    goes_beyond_the_list: bool = False

    @property
    def needed_role(self) -> Role:
        return Role.ADMIN if self.goes_beyond_the_list else Role.OPERATOR


class AddOns(Workflow[AddOnsParams, AddOnsScope]):
    """Install or upgrade a cluster's Helm charts and manifests, and wait until they are healthy."""

    name = "add-ons"
    params = AddOnsParams
    scope = AddOnsScope
    targets = WholeCluster()
    destructive = True  # an upgrade deletes the objects that its chart no longer has
    blocks_earlier_runs = False

    @property
    def name_in_words(self) -> str:
        return self.name

    def make_scope(self, params: AddOnsParams, nodes: list[Node], cluster: Cluster | None) -> AddOnsScope:
        assert cluster
        every = desired.of(cluster, with_openyurt=params.openyurt)
        names, installed = (
            [one.name for one in every],
            set(cluster.installed_add_ons.values_list("name", flat=True)),
        )
        for name in (name for name in params.only if name not in names):
            remedy = (
                f"Use one of: {', '.join(names)}." if names else "Add it to the cluster's `add_ons` first."
            )
            raise Refusal(f"{cluster} has no add-on named {name!r:.80}.", remedy, field="params.only")
        for name in params.remove:
            _require_removable(name, cluster, installed)
        chosen = [
            one for one in every if one.name in (params.only or names) and one.name not in params.remove
        ]
        if not (chosen or params.remove):
            remedy = "List them in the cluster's `add_ons`, or set `openyurt`."
            raise Refusal(f"{cluster} has no add-ons.", remedy, field="cluster")
        return AddOnsScope(
            **with_add_ons.fields_for(cluster, chosen, on_workers=True),
            unlisted=sorted(installed - {*names, *params.remove}),
            goes_beyond_the_list=bool(params.openyurt or params.remove or params.take_ownership),
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, AddOnsSection) and place.subject.endpoint:
            if place.has_add_ons:
                yield Offer("Apply the add-ons")
            for name in place.unlisted:
                yield Offer(f"Remove {name}", {"remove": name})
            if not (place.has_openyurt_charts or with_add_ons.has_openyurt(place.subject)):
                yield Offer("Install OpenYurt", {"openyurt": "true"})

    def steps(self, params: AddOnsParams, scope: AddOnsScope, run: Run) -> list[Step]:
        return [
            LockCluster(),
            Preflight(
                partial(_is_still_desired, scope.add_ons), warning=lambda _: _about_unlisted(scope.unlisted)
            ),
            *scope.installation(cluster_side.wanted(scope.add_ons, takes_ownership=params.take_ownership)),
            *map(Uninstall, dict.fromkeys(params.remove)),
            CompareAgain(),
        ]


def _require_removable(name: str, cluster: Cluster, installed: set[str]) -> None:
    if name not in installed:
        cause, remedy = (
            f"Nodeyard has installed no add-on named {name!r:.80}.",
            "See `nodeyard list add-ons`.",
        )
    elif any(one["name"] == name for one in cluster.add_ons):
        cause, remedy = f"{cluster} still lists the add-on {name}.", "Take it out of the cluster's `add_ons`."
    elif name in OF_OPENYURT and cluster.nodes.filter(state__in=("edge", "cloud")).exists():
        cause, remedy = f"The edge and cloud nodes of {cluster} need {name}.", "Run `revert` on them first."
    else:
        return
    raise Refusal(cause, remedy, field="params.remove")


def _about_unlisted(names: list[str]) -> str:
    listed = ", ".join(names)
    return (
        listed and f"No longer listed, but still installed: {listed}. To uninstall one, name it in `remove`."
    )


def _is_still_desired(requested: list[AddOn], ctx: Context) -> Iterator[Failure]:
    """A plan of a fleet file is made before the inventory has the file's entries."""
    now = [] if ctx.run.plan else desired.of(ctx.stored_cluster, with_openyurt=True)
    for add_on in (one for one in requested if now and one not in now):
        cause = f"The add-on {add_on} was edited after this run or its plan was requested."
        yield PlanOutdated(cause, "Plan or start a new `add-ons`.")
