"""The steps of `patch` that find and install OS updates, and that reboot the host if necessary."""

from typing import Any

from controlplane.errors import some_of
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, needs
from provisioning.steps.base.changes import run_command
from provisioning.steps.base.context import Context, Step
from provisioning.steps.host import packages
from provisioning.steps.maintenance import drain_policies, reboot
from provisioning.steps.patching import updates
from provisioning.steps.patching.container_runtime import UpgradeRuntime
from provisioning.steps.patching.updates import Available, Update

INSTALL_SECONDS = 2 * 3600


class LockIsFree(packages.LockIsFree):
    def is_needed(self, ctx: Context) -> bool:
        return True


class FindUpdates(Step):
    """Decides which updates the run installs. After a plan, it leaves out those that have come since."""

    name = "find-updates"
    title = "Look for updates"
    makes_changes = False
    repeats_on_resume = True

    def __init__(self, *, may_reboot: bool) -> None:
        self.may_reboot = may_reboot

    def check(self, ctx: Context) -> Verdict:
        plan = ctx.run.from_plan
        planned: Any = plan and plan.steps.filter(name=self.name).values_list("outputs", flat=True).first()
        only = planned.get("versions") if planned else None
        found = updates.read(ctx, refresh=True, only=only)
        reboots = self.may_reboot and updates.why_reboot(ctx)
        is_due = found.updates or found.is_interrupted or reboots or UpgradeRuntime().check(ctx).changes
        ctx.save(versions=found.versions, is_interrupted=found.is_interrupted, is_due=bool(is_due))
        kept = some_of(found.kept_back, 20) if only is None else ""
        return Done(
            "" if found.has_repositories else updates.no_repositories(ctx),
            kept and f"Not updated, because they are held or another package would be removed: {kept}.\n",
        )


def is_due(ctx: Context) -> bool:
    """Whether the node is taken out of service. It stays so after a resume that finds nothing left to do."""
    has_begun = ctx.has_changed(drain_policies.Cordon, UpdatePackages, UpgradeRuntime)
    return has_begun or ctx.outputs(FindUpdates).get("is_due", False)


class UpdatePackages(Step):
    name = "update-packages"
    title = "Update the OS packages"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        wanted = ctx.outputs(FindUpdates)
        if not (wanted["versions"] or wanted["is_interrupted"]):
            return Done()
        found = updates.read(ctx, refresh=False, only=wanted["versions"])
        finish = [run_command("dpkg --configure --pending")] * found.is_interrupted
        return needs([*finish, *map(_change, found.updates)], found=(found,))

    def apply(self, ctx: Context, found: Available) -> None:
        ctx.run_command(updates.installation(ctx, found), seconds=INSTALL_SECONDS)


def _change(update: Update) -> Change:
    says = "Update {target} {old} -> {new}" if update.old else "Install {target} {new}"
    return Change("update-package", *update, says=says)


class RebootIfNeeded(reboot.Reboot):
    title = "Reboot the host, if an update needs that"

    def check(self, ctx: Context) -> Verdict:
        if "boot_id" in ctx.saved:
            return super().check(ctx)
        reason = updates.why_reboot(ctx)
        if not (reason or ctx.will_change(UpdatePackages)):
            return Done()
        says = "systemctl reboot, for {note}" if reason else "systemctl reboot, if the updates need it"
        return Needed([Change("reboot", says=says, note=reason, destructive=True)], found=("",))
