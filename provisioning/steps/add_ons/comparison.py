"""What `check` does with add-ons: it records their health, and finds their drift. Neither needs Helm."""

from collections.abc import Iterator

from django.utils import timezone

from nodes.add_ons import OF_OPENYURT, AddOn
from provisioning.add_ons import desired
from provisioning.add_ons.models import InstalledAddOn
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure, Transient
from provisioning.steps.add_ons import in_cluster, sources
from provisioning.steps.add_ons.status import Status, Wanted
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import RecordingStep

Health = dict[InstalledAddOn, tuple[bool | None, str]]


class FindDrift(Step):
    name = "add-ons"
    title = "Compare the add-ons"

    def check(self, ctx: Context) -> Verdict:
        changes = [change for one in desired.of(ctx.cluster) for change in _drift(ctx, one)]
        return Needed(changes, report="To apply the add-ons, run `add-ons`.\n") if changes else Done()


def _drift(ctx: Context, add_on: AddOn) -> Iterator[Change]:
    def differs(text: str, data: object) -> Change:
        return Change("add-on", add_on.name, new=data, says="The add-on {target} {note}", note=text)

    try:
        status = Status.of(ctx, Wanted(add_on))
    except Transient:
        raise
    except Failure as problem:
        yield differs(f"cannot be installed. {problem}", "incomplete")
        return
    release = status.release
    if status.is_foreign and add_on.name not in OF_OPENYURT:
        yield differs("has a Helm release that Nodeyard did not install.", "foreign")
    if status.source is None:
        return
    if release is None:
        yield differs("is not installed.", "missing")
    elif status.is_outdated:
        latest = release.latest
        data = [latest.number, status.source.description(status.source.pinned), add_on.source]
        if latest.status != "deployed":
            yield differs(f"has a release that is {latest.status}.", data)
        elif add_on.version and latest.version.removeprefix("v") != add_on.version.removeprefix("v"):
            yield differs(f"is at version {latest.version}, but {add_on.version} is desired.", data)
        elif latest.description.startswith(sources.BY_NODEYARD):
            yield differs("was installed with other values, secrets or manifests.", data)
        else:
            yield differs(f"was changed with Helm, in revision {latest.number}.", data)
    # The objects of someone else's revision may have secrets that Nodeyard cannot mask.
    if (
        release
        and release.latest.status == "deployed"
        and release.latest.description.startswith(sources.BY_NODEYARD)
    ):
        for _, change in in_cluster.differences(ctx, release.base.objects, add_on.namespace):
            yield differs(
                f"has an object that was edited or deleted.\n{change}", [change.target, change.note]
            )


class RecordHealth(RecordingStep[Health]):
    name = "add-on-health"
    title = "Record the health of the add-ons"
    makes_changes = False

    def read(self, ctx: Context) -> Health:
        once = {one["name"] for one in ctx.cluster.add_ons if one.get("once")}
        rows = ctx.cluster.installed_add_ons.defer("secrets").order_by("name")
        return {
            row: (None, "It is left to its owner.") if row.name in once else _health(ctx, row) for row in rows
        }

    def record(self, ctx: Context, seen: Health) -> None:
        for row, (healthy, problem) in seen.items():
            with ctx.lease.fenced():
                fields = {"healthy": healthy, "problem": ctx.masker.text(problem), "seen_at": timezone.now()}
                InstalledAddOn.objects.filter(pk=row.pk).update(**fields)

    def judge(self, ctx: Context, seen: Health) -> Verdict:
        unhealthy = (
            f"The add-on {row} is unhealthy. {why}" for row, (ok, why) in seen.items() if ok is False
        )
        return Done(" ".join(unhealthy))


def _health(ctx: Context, row: InstalledAddOn) -> tuple[bool | None, str]:
    try:
        release = in_cluster.release(ctx, row.name, row.namespace)
        if release is None:
            return False, "Its Helm release is missing."
        if release.latest.status == "failed":
            return False, f"Revision {release.latest.number} of its Helm release has failed."
        problem = in_cluster.health_problem(ctx, release.base.objects, row.namespace)
    except Failure as error:
        return None, error.cause
    return not problem, problem
