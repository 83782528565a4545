"""The one Celery task, and the upkeep that starts with every worker."""

from typing import Any

import structlog
from celery import bootsteps
from django.db import Error as DatabaseError

from controlplane.celery import app
from controlplane.worker import stopping
from provisioning.engine import batches, lifecycle, upkeep
from provisioning.engine.lease import Lease, LeaseLost
from provisioning.engine.models import RunState
from provisioning.engine.runner import INTERRUPTIONS, MAX_TAKEOVERS, Runner, stuck, unexpected
from provisioning.engine.supervision import StepSupervisor
from provisioning.errors import Failure
from provisioning.kubeconfigs import upkeep as kubeconfigs
from provisioning.remote.spool import Fenced
from provisioning.remote.waiting import supervised_by
from provisioning.steps.context import Context
from provisioning.tinkerbell import upkeep as stacks
from provisioning.watch import expiry, schedules
from provisioning.webhooks import upkeep as webhooks
from provisioning.workflows import WORKFLOWS

log = structlog.get_logger(__name__)


@app.task(name=lifecycle.TASK)
def work_on_run(run_id: int) -> None:
    with structlog.contextvars.bound_contextvars(run=run_id):
        try:
            if not stopping.is_set() and (lease := Lease.claim(run_id)):
                with upkeep.kept_alive(lease):
                    take_turn(lease)
        except (LeaseLost, Fenced):
            log.warning("the run is no longer this worker's")
        except DatabaseError as error:
            log.warning(
                "the database cannot be reached; the run goes on when its lease ends", error=str(error)
            )


def take_turn(lease: Lease) -> None:
    run = lease.run
    try:
        if run.takeovers > MAX_TAKEOVERS:  # failing its step, which lets it clean up, has not worked either
            raise stuck(run)
        if run.is_batch:
            batches.take_turn(lease)
        else:
            workflow = WORKFLOWS.get(run.workflow)
            ctx = Context(lease)
            with supervised_by(StepSupervisor(ctx)):
                Runner(ctx, workflow.steps_of(run) if workflow else []).take_turn()
    except INTERRUPTIONS:
        raise
    except Exception as error:
        # Left as it is, the run would be claimed and dropped again for ever.
        failure = error if isinstance(error, Failure) else unexpected(error)
        problem = {"step": "", "cause": failure.cause, "remedy": failure.remedy}
        lease.put_off = None  # which may be what cannot be stored
        with lease.fenced(problems=[*run.problems, problem]):
            lifecycle.finish(run, RunState.FAILED)


class Upkeep(bootsteps.StartStopStep):
    def start(self, parent: Any) -> None:
        upkeep.start(
            {
                stacks.sync_stacks: 1,
                stacks.watch_stacks: 1,
                webhooks.send_notifications: 1,
                webhooks.expire: 3600,
                schedules.start_due: 2,
                schedules.forget_old_checks: 3600,
                expiry.warn: 60,
                kubeconfigs.withdraw_due: 2,
            }
        )

    def stop(self, parent: Any) -> None:
        upkeep.sign_off()


app.steps["worker"].add(Upkeep)
