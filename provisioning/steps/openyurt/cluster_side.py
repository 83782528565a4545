"""Installing yurt-manager and YurtHub's cluster objects. An installation by another tool is left alone."""

from collections.abc import Iterable, Sequence

from controlplane.accounts.access import has_role_on
from controlplane.accounts.models import Role, User
from nodes.add_ons import AddOn
from provisioning.engine.guards import LockCluster
from provisioning.engine.step import Blocked, Done, Verdict
from provisioning.errors import Failure
from provisioning.steps.add_ons.status import Status, Wanted
from provisioning.steps.base.context import Context, Step
from provisioning.steps.openyurt import hub_preflight, node_pool


def _has_manager(ctx: Context) -> bool:
    return node_pool.is_served(ctx, node_pool.served_version(ctx))


def _has_hub_objects(ctx: Context) -> bool:
    return not hub_preflight.denied_reads(ctx)


def wanted(add_ons: Iterable[AddOn], *, takes_ownership: bool = False) -> list[Wanted]:
    signs = {"yurt-manager": _has_manager, "yurthub": _has_hub_objects}
    return [Wanted(one, takes_ownership, signs.get(one.name)) for one in add_ons]


def is_missing(charts: Sequence[Wanted], ctx: Context) -> bool:
    """The charts are to be installed only once, so this is also true until they have been seen healthy."""
    return any(Status.of(ctx, one).source for one in charts)


class OfferInstallation(Step):
    """Lets one run of a batch install OpenYurt, if an admin has agreed to that. The other runs wait."""

    name = "install-openyurt"
    title = "Check whether the cluster needs OpenYurt"
    makes_changes = False
    repeats_on_resume = True

    def __init__(self, charts: Sequence[Wanted], *, is_requested: bool) -> None:
        self.charts, self.is_requested = charts, is_requested
        self.lock = LockCluster()
        self.lock.name = self.name

    def check(self, ctx: Context) -> Verdict:
        if not is_missing(self.charts, ctx):
            return Done()
        lacks = f"{ctx.cluster} does not have OpenYurt {ctx.cluster.yurthub_version} yet."
        if ctx.run.plan:
            return Done(f"{lacks} This plan installs it, so an admin of the cluster must start the plan.")
        user = User.objects.filter(username=ctx.run.actor.name).first()
        if not has_role_on(user, Role.ADMIN, ctx.stored_cluster):
            remedy = "Ask an admin of the cluster to start this run, or to run `add-ons` with `openyurt`."
            return Blocked([Failure(f"{lacks} Only an admin of the cluster can install it.", remedy)])
        if not (self.is_requested or ctx.run.from_plan_id):
            remedy = (
                "Make a plan, which shows what would be installed, and start it. Or set `install_openyurt`."
            )
            return Blocked([Failure(lacks, remedy)])
        return self.lock.check(ctx)

    def apply(self, ctx: Context) -> None:
        self.lock.apply(ctx)
