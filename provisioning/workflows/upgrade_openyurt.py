from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field

from controlplane.errors import Refusal
from nodes import desired, validators
from nodes.models import JOINED, Cluster, Mode, Node
from provisioning.add_ons.desired import of_openyurt
from provisioning.engine.batches import Rules
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.errors import Failure
from provisioning.state import hub_setup
from provisioning.state.versions import numbers
from provisioning.steps.add_ons.status import Status, Wanted
from provisioning.steps.base.context import Context, RunInputs, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.openyurt import cluster_side, node_pool
from provisioning.steps.settings.recording import RecordClusterSettings
from provisioning.workflows import configure
from provisioning.workflows.base import with_add_ons
from provisioning.workflows.base.offers import AddOnsSection, Offer, Place
from provisioning.workflows.base.on_members import BatchTargets, Members, OnMembers, Part, vital_first
from provisioning.workflows.base.params import Params, Verify, checked_by
from provisioning.workflows.base.with_add_ons import AddOnScope
from provisioning.workflows.configure_params import ConfigureParams


class UpgradeOpenYurtParams(Params):
    version: Annotated[str, AfterValidator(validators.with_v), checked_by(validators.validate_version)] = (
        Field(min_length=1, description="The OpenYurt version to upgrade to, such as v1.7.0.")
    )
    verify: Verify = True


class UpgradeOpenYurtScope(configure.ConfigureScope, AddOnScope, frozen=True):
    pass


class UpgradeOpenYurt(OnMembers[UpgradeOpenYurtParams, UpgradeOpenYurtScope]):
    """Upgrade OpenYurt: first yurt-manager and the cluster's objects, then YurtHub, one pool after another.
    Offline nodes are deferred.
    """

    name = "upgrade-openyurt"
    params = UpgradeOpenYurtParams
    scope = UpgradeOpenYurtScope
    targets = Members("Nodes to upgrade", "Node names, separated by spaces. Leave this empty for all nodes.")
    destructive = disruptive = defers_offline_nodes = True
    same_for_all = ("version",)
    batch_rules = Rules(max_failures=1, first_alone=True, pool_by_pool=True)

    def for_cluster(self, params: UpgradeOpenYurtParams, cluster: Cluster) -> BatchTargets:
        return self.for_nodes(params, list(cluster.nodes.filter(state__in=JOINED)), cluster)

    def for_nodes(
        self, params: UpgradeOpenYurtParams, nodes: list[Node], cluster: Cluster | None
    ) -> BatchTargets:
        cluster = cluster or nodes[0].cluster
        if cluster is None:
            raise Refusal(f"{nodes[0]} is not in a cluster.", "Name an edge or a cloud node.", field="nodes")
        if numbers(params.version) < numbers(cluster.yurthub_version):
            cause = f"{cluster} has OpenYurt {cluster.yurthub_version}, and Nodeyard does not downgrade it."
            raise Refusal(cause, "Choose that version or a later one.", field="params.version")
        with_hubs = sorted(
            (one for one in nodes if one.mode != Mode.PLAIN), key=lambda one: (one.node_pool, one.name)
        )
        return [cluster, *vital_first(with_hubs)]

    def make_scope(
        self, params: UpgradeOpenYurtParams, nodes: list[Node], cluster: Cluster | None
    ) -> UpgradeOpenYurtScope:
        assert cluster
        edits = {"yurthub_version": params.version}
        if nodes:
            return UpgradeOpenYurtScope.load(configure.scope_for(nodes[0], cluster, {}, edits).stored())
        charts = with_add_ons.fields_for(
            cluster, of_openyurt(desired.edited(cluster, edits)), on_workers=False
        )
        return UpgradeOpenYurtScope(part=Part.CLUSTER, vital=True, cluster_edits=edits, **charts)

    def inputs(self, params: UpgradeOpenYurtParams, scope: UpgradeOpenYurtScope, run: Run) -> RunInputs:
        usual = super().inputs(params, scope, run)
        return replace(usual, cluster_edits=scope.cluster_edits, brings_openyurt=lambda ctx: ctx.planning)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, AddOnsSection) and (
            place.has_openyurt_charts or with_add_ons.has_openyurt(place.subject)
        ):
            yield Offer("Upgrade OpenYurt")

    def steps(self, params: UpgradeOpenYurtParams, scope: UpgradeOpenYurtScope, run: Run) -> list[Step]:
        if scope.part != Part.CLUSTER:
            of_configure = ConfigureParams.model_validate(params.model_dump(exclude={"version"}))
            return configure.Configure().steps(of_configure, scope, run)
        charts = cluster_side.wanted(scope.add_ons)
        return [
            LockCluster(),
            Preflight(partial(_others_have_upgraded, params.version, charts[0])),
            *scope.installation(charts),
            RecordClusterSettings(scope.cluster_edits),
        ]


def _others_have_upgraded(version: str, manager: Wanted, ctx: Context) -> Iterator[Failure]:
    is_served = not hub_setup.is_service_release(version) or node_pool.is_served(ctx, node_pool.POOL_VERSION)
    if not is_served and Status.of(ctx, manager).source is None:
        yield Failure(
            f"The yurt-manager of {ctx.cluster} is too old for YurtHub {version}, "
            "and another tool manages it.",
            "Upgrade yurt-manager and its CRDs with that tool first. Or run `add-ons` with `openyurt` and "
            "`take_ownership`.",
        )
