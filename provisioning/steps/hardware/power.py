"""Steps that control a machine's power through Jobs of Rufio, Tinkerbell's BMC controller."""

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.kube import Object
from provisioning.remote.tinkerbell import JOB, MACHINE, TASK
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import ownership, workflow
from provisioning.steps.hardware.boot import AllowNetboot

LAST_JOB = "nodeyard/last-job"
TITLES = {"on": "Power on the machine", "off": "Cut the machine's power", "cycle": "Power-cycle the machine"}


class Power(Step):
    """Runs one BMC Job, once. If the Job fails, resuming the run creates a new Job."""

    irreversible = True

    def __init__(self, action: str) -> None:
        self.action, self.name, self.title = action, f"power-{action}", TITLES[action]

    def machine(self, ctx: Context) -> Object | None:
        """Return the current Hardware object, if this run may control the machine's power."""
        return ownership.available(ctx)

    def without_bmc(self, ctx: Context) -> Verdict:
        raise Failure(f"{ctx.hardware} has no BMC.", "Add a BMC to the machine, or switch its power by hand.")

    def tasks(self, ctx: Context) -> list[Object]:
        return [{"powerAction": self.action}]

    def check(self, ctx: Context) -> Verdict:
        if ctx.outputs(self).get("completed") == self._job_name(ctx):
            return Done()
        if not objects.bmc_of(self.machine(ctx)):
            return self.without_bmc(ctx)
        kind = self.name.partition(".")[0]
        says, interrupts = "{note} through its BMC.", self.action != "on"
        return Needed([Change(kind, ctx.hardware.name, says=says, note=self.title, destructive=interrupts)])

    def apply(self, ctx: Context) -> None:
        name = self._job_name(ctx)
        job = ctx.tinkerbell.get(JOB, name)
        if job and objects.is_true(job, "Completed"):
            _request_power_reading(ctx, job)
            ctx.save(completed=name)
            return
        if objects.is_true(job, "Failed"):
            cause = f"The BMC of {ctx.hardware} failed: {_failure_message(ctx, name)}"
            self._give_up(ctx)
            raise Failure(cause, "Fix the problem with the BMC, then resume the run.")
        if job is None:
            if ctx.outputs(self).get("created") == name:  # the Job was deleted when the run stopped
                self._give_up(ctx)
            self._create(ctx)
        what = f"the BMC Job {self._job_name(ctx)} to finish"
        remedy = "Check that Rufio, Tinkerbell's BMC controller, is running. Then resume the run."
        raise Wait(what, ctx.timeout, remedy, every=workflow.POLL_SECONDS)

    def _create(self, ctx: Context) -> None:
        name, tasks = self._job_name(ctx), self.tasks(ctx)
        if bmc := objects.bmc_of(self.machine(ctx)):
            spec = {"machineRef": {"name": bmc, "namespace": ctx.tinkerbell.namespace}, "tasks": tasks}
            ctx.tinkerbell.create(JOB, {"metadata": workflow.metadata(ctx, name), "spec": spec})
            ctx.save(created=name)

    def _give_up(self, ctx: Context) -> None:
        ctx.save(given_up=ctx.outputs(self).get("given_up", 0) + 1)

    def _job_name(self, ctx: Context) -> str:
        """Return the Job's name. It changes each time netboot is allowed, so that the machine boots again."""
        number = ctx.outputs(AllowNetboot).get("round", 1) + ctx.outputs(self).get("given_up", 0)
        return f"{workflow.name_for(ctx)}-{self.name}-{number}"


class OffBeforeNetboot(Power):
    repeats_on_resume = True

    def __init__(self, name: str = "power-off") -> None:
        super().__init__("off")
        self.name = name

    def check(self, ctx: Context) -> Verdict:
        return Done() if workflow.was_created(ctx) else super().check(ctx)

    def machine(self, ctx: Context) -> Object | None:
        return ownership.available(ctx) if ctx.planning else ownership.owned(ctx)

    def tasks(self, ctx: Context) -> list[Object]:
        workflow.refuse_other_workflows(ctx)
        return super().tasks(ctx)

    def without_bmc(self, ctx: Context) -> Verdict:
        return Done()


class Netboot(OffBeforeNetboot):
    def __init__(self) -> None:
        self.action, self.name, self.title = "on", "netboot", "Boot the machine from the network"

    def without_bmc(self, ctx: Context) -> Verdict:
        return Done(f"{ctx.hardware} has no BMC. Boot it from the network by hand while the run waits.")

    def tasks(self, ctx: Context) -> list[Object]:
        workflow.refuse_other_workflows(ctx)
        once = {"device": ["pxe"], "efiBoot": ctx.hardware.uefi}
        return [{"oneTimeBootDeviceAction": once}, {"powerAction": "on"}]


class NetbootByHand(Netboot):
    def check(self, ctx: Context) -> Verdict:
        return Done(f"This run does not use the BMC. Netboot {ctx.hardware} by hand while the run waits.")


class OffBeforeRelease(Power):
    def __init__(self) -> None:
        super().__init__("off")

    def machine(self, ctx: Context) -> Object | None:
        return ownership.find_if_owned(ctx)

    def without_bmc(self, ctx: Context) -> Verdict:
        return Done(
            f"Nodeyard does not power off {ctx.hardware}, because the machine has no BMC "
            "or Nodeyard does not own it in the stack."
        )


def _request_power_reading(ctx: Context, job: Object) -> None:
    """Rufio reads the power state only every 30 minutes, and whenever the BMC's Machine object changes."""
    if machine := ctx.tinkerbell.get(MACHINE, job["spec"]["machineRef"]["name"]):
        machine["metadata"].setdefault("annotations", {})[LAST_JOB] = objects.name_of(job)
        ctx.tinkerbell.replace(MACHINE, machine)


def _failure_message(ctx: Context, job: str) -> str:
    """Return the error message of the Job's failed Task. The Job itself says only that a Task failed."""
    failures = (objects.condition(task, "Failed") for task in ctx.tinkerbell.list(TASK, {"owner-name": job}))
    return next((one["message"][:500] for one in failures if one.get("message")), f"see the Job {job}.")
