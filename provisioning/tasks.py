"""The only Celery task, and the background tasks that start with every worker."""

from functools import partial
from typing import Any

import structlog
from celery import bootsteps
from django.db import Error as DatabaseError

from controlplane.celery import app
from controlplane.worker import stopping
from provisioning.certificates import expiry
from provisioning.engine import background, batches, lifecycle
from provisioning.engine.lease import Lease, LeaseLost
from provisioning.engine.models import RunState
from provisioning.engine.runner import INTERRUPTIONS, MAX_TAKEOVERS, Runner, too_many_takeovers, unexpected
from provisioning.engine.supervision import StepSupervisor
from provisioning.errors import Failure
from provisioning.kubeconfigs import revocation as kubeconfigs
from provisioning.live import expiry as readings
from provisioning.live import leases as watches
from provisioning.notifications import sending
from provisioning.remote.spool import Fenced
from provisioning.remote.waiting import supervised_by
from provisioning.runs import windows
from provisioning.schedules import scheduler
from provisioning.steps.base.context import Context, RunInputs
from provisioning.tinkerbell import syncing as stacks
from provisioning.webhooks import retention
from provisioning.workflows import WORKFLOWS

log = structlog.get_logger(__name__)


@app.task(name=lifecycle.TASK)
def work_on_run(run_id: int) -> None:
    with structlog.contextvars.bound_contextvars(run=run_id):
        try:
            if not stopping.is_set() and (lease := Lease.claim(run_id)):
                with background.kept_alive(lease):
                    take_turn(lease)
        except (LeaseLost, Fenced):
            log.warning("this worker has lost the run's lease")
        except DatabaseError as error:
            log.warning(
                "the database is unreachable; the run continues when its lease expires", error=str(error)
            )


def take_turn(lease: Lease) -> None:
    run = lease.run
    try:
        if run.takeovers > MAX_TAKEOVERS:  # the runner could not even fail the step and clean up
            raise too_many_takeovers(run)
        if run.is_batch:
            batches.take_turn(lease)
        else:
            workflow = WORKFLOWS.get(run.workflow)
            ctx = Context(lease, workflow.inputs_of(run) if workflow else RunInputs())
            with supervised_by(StepSupervisor(ctx)):
                steps = workflow.steps_of(run) if workflow else []
                Runner(ctx, steps, partial(windows.require_open, lease)).take_turn()
    except INTERRUPTIONS:
        raise
    except Exception as error:
        # Fail the run, or workers would claim it and drop it forever.
        failure = error if isinstance(error, Failure) else unexpected(error)
        problem = {"step": "", "cause": failure.cause, "remedy": failure.remedy}
        lease.pending_writes = None  # these may be the writes that failed
        with lease.fenced(problems=[*run.problems, problem]):
            lifecycle.finish(run, RunState.FAILED)


class BackgroundTasks(bootsteps.StartStopStep):
    def start(self, parent: Any) -> None:
        background.start(
            {
                stacks.sync_stacks: 1,
                stacks.watch_stacks: 1,
                sending.send_notifications: 1,
                retention.expire: 3600,
                scheduler.start_due: 2,
                scheduler.delete_old_checks: 3600,
                expiry.announce_expiring: 60,
                kubeconfigs.withdraw_due: 2,
                watches.watch_clusters: watches.RENEW_SECONDS,
                readings.expire_readings: 1,
            }
        )

    def stop(self, parent: Any) -> None:
        background.remove_heartbeat()
        watches.release_all()


app.steps["worker"].add(BackgroundTasks)
