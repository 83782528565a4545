"""The steps of an apply that work on the inventory."""

import difflib
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError

from controlplane.audit.events import auditable, record
from controlplane.errors import Conflict, some_of
from nodes import actions
from nodes.hardware import actions as hardware_actions
from nodes.hardware.models import Hardware
from nodes.imports import actions as imports
from nodes.imports.planning import Plan
from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.masking import hide_secret_settings
from provisioning.engine.models import UNFINISHED, Run, StepState
from provisioning.engine.step import Blocked, Done, Needed, StepRef, Verdict, Wait, needs
from provisioning.errors import PlanOutdated, Transient
from provisioning.fleet import ownership, reading
from provisioning.fleet.models import FleetUpload
from provisioning.fleet.pruning import is_in_service
from provisioning.fleet.scope import ApplyScope, Removal
from provisioning.steps.base.changes import shown
from provisioning.steps.base.context import Context, Step

A_DAY = 24 * 3600


class TakeTurn(Step):
    """Applies of one file go one at a time, and an older one never undoes a newer one."""

    name = "take-turn"
    title = "Check that no later apply of this file has started"
    makes_changes = False
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        run = ctx.run
        others = Run.objects.filter(workflow=run.workflow, subject=run.subject, plan=False).exclude(pk=run.pk)
        if run.plan:
            return Done()
        started = others.filter(steps__name=self.name, steps__state=StepState.SUCCEEDED)
        if later := started.filter(pk__gt=run.from_plan_id or run.pk).first():
            cause = f"The file {run.subject} has since been applied by run {later.pk}."
            return Blocked([PlanOutdated(cause, "Plan or apply the current file.")])
        ahead = others.filter(state__in=UNFINISHED, pk__lt=run.pk, start_at=None).first()
        return Needed(found=(ahead,)) if ahead and not ctx.planning else Done()

    def apply(self, ctx: Context, ahead: Run) -> None:
        raise Wait(
            f"run {ahead.pk}, an earlier apply of this file, to end", A_DAY, "Resume this run.", every=2
        )


class WriteInventory(Step):
    name = "write-inventory"
    title = "Update the inventory"
    irreversible = point_of_no_return = True

    def __init__(self, scope: ApplyScope) -> None:
        self.scope = scope

    def read(self, ctx: Context) -> Plan:
        parsed = reading.parse(FleetUpload.objects.get(pk=self.scope.upload).files)
        plan = reading.compare(parsed, self.scope.owner)
        ownership.refuse_changes_to_others(plan, self.scope.owner)
        reading.require_no_errors(parsed)
        return plan

    def check(self, ctx: Context) -> Verdict:
        if ctx.saved.get("written") or (ctx.run.plan and not self.scope.has_edits):
            return Done()
        plan = self.read(ctx)
        if plan.changed:
            return Needed(list(_changes(plan)), found=(plan,))
        if not ctx.planning:  # owning what is already there is no change
            self.apply(ctx, plan)
        return Done()

    def apply(self, ctx: Context, plan: Plan) -> None:
        try:
            with ctx.lease.exclusive():
                if plan.changed:
                    sha256 = FleetUpload.objects.values_list("sha256", flat=True).get(pk=self.scope.upload)
                    imports.write(plan, sha256, ctx.run.actor)
                if count := ownership.take(plan.parsed, self.scope.owner):
                    record(ctx.run.actor, "run.take-ownership", ctx.run, after={"items": count})
                self._reserve_machines()
                ctx.save(written=True)
        except (IntegrityError, ObjectDoesNotExist):
            raise Transient("The inventory changed while it was being updated.", "Resume the run.") from None

    def _reserve_machines(self) -> None:
        for key, names in self.scope.reservations.items():
            if Hardware.objects.filter(name__in=names, fleet_group__in=("", key)).update(
                fleet_group=key
            ) < len(names):
                cause = f"One of {some_of(names, 5)} has been deleted, or is now in another group."
                raise PlanOutdated(cause, "Plan or apply the file again.")


class WriteAgain(WriteInventory):
    """`adopt` and `create-cluster` store what they observe, and `provision` adds nodes."""

    name = "write-inventory-again"
    title = "Give the new nodes the file's values in the inventory"

    def __init__(self, scope: ApplyScope, after: Sequence[StepRef]) -> None:
        self.scope, self.depends_on = scope, after


def _changes(plan: Plan) -> Iterator[Change]:
    limits = {credential.name: sorted(map(str, clusters)) for credential, clusters in plan.limits}
    for part, changes in plan.changes.items():
        for change in (one for one in changes if one.action in ("create", "update")):
            item, is_new = change.item, change.action == "create"
            old, new = auditable(item, change.before), auditable(item, change.fields)
            new |= {"clusters": limits[item.name]} if part == "credentials" and item.name in limits else {}
            note = "".join(
                f"\n  {name}: {_shown(value) if is_new else _edit(old[name], value)}"
                for name, value in new.items()
                if name != "name" and (value not in ("", None, [], {}) or not is_new)
            )
            if part != "scripts":  # a script holds only the names of secrets, and is reviewed whole
                note = hide_secret_settings(note)
            says = ("Add" if is_new else "Update") + " the {target}{note}"
            target = f"{item._meta.verbose_name} {item.name}"
            yield Change(f"{change.action}-{item._meta.model_name}", target, old, new, says=says, note=note)


def _edit(old: object, new: object) -> str:
    if isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=sys.maxsize, lineterm="")
        # Without the diff's three lines of headings. It has no lines if only the last line end differs.
        return _shown("\n".join([*lines][3:] or new.splitlines()) + "\n")
    return f"{_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> str:
    if isinstance(value, str) and "\n" in value:  # a script, or certificates
        return "\n" + textwrap.indent(value.rstrip("\n"), "      ")
    return str(value).lower() if isinstance(value, bool) else shown(value)


class RemoveItems(Step):
    name = "remove-items"
    title = "Delete what the file no longer lists from the inventory"
    irreversible = True

    def __init__(self, scope: ApplyScope) -> None:
        self.scope = scope

    def _present(self, removal: Removal) -> Any:
        return ownership.rows(removal.part).filter(pk=removal.id, managed_by=self.scope.owner).first()

    def check(self, ctx: Context) -> Verdict:
        if "kept" in ctx.saved:
            return Done(" ".join(ctx.saved["kept"][:10]))
        items = filter(None, map(self._present, self.scope.removals))
        deletions = [
            Change(
                "delete-item",
                f"{one._meta.verbose_name} {one}",
                says="Delete the {target} from the inventory.",
                destructive=True,
            )
            for one in items
        ]
        releases = [
            Change("release-machine", name, says="Take {target} out of its group.")
            for name in self.scope.released
        ]
        return needs([*deletions, *releases])

    def apply(self, ctx: Context) -> None:
        with ctx.lease.exclusive():
            Hardware.objects.filter(name__in=self.scope.released, claimed=False).update(fleet_group="")
            items = filter(None, map(self._present, self.scope.removals))
            ctx.save(kept=[reason for item in items if (reason := _delete(ctx, item))])


def _delete(ctx: Context, item: Any) -> str:
    """Return why the item stays, or "" once it is deleted."""
    if isinstance(item, Node) and is_in_service(item):
        return f"{item} has not left its cluster, and stays until a later apply with `prune`."
    try:
        (hardware_actions if isinstance(item, Hardware) else actions).delete(item, actor=ctx.run.actor)
    except Conflict as refusal:
        return f"{item} was not deleted. {refusal.cause}"
    return ""
