"""Measures the server's work for large batches, in an empty installation. `batches.py` runs it."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import django

django.setup()

from django.db import connection  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402

from controlplane.accounts.actor import Actor  # noqa: E402
from nodes.models import Cluster, Credential, Node  # noqa: E402
from provisioning.engine.lease import claimable  # noqa: E402
from provisioning.engine.models import Run  # noqa: E402
from provisioning.engine.step import Done, Verdict  # noqa: E402
from provisioning.runs import actions  # noqa: E402
from provisioning.steps.base.context import Context, Step  # noqa: E402
from provisioning.tasks import work_on_run  # noqa: E402
from provisioning.workflows.base.params import Params  # noqa: E402
from provisioning.workflows.base.request import RunRequest  # noqa: E402
from provisioning.workflows.base.scope import Scope  # noqa: E402
from provisioning.workflows.base.workflow import Workflow  # noqa: E402

ACTOR = Actor.command_line()
SAMPLE = 100  # nodes whose turns are timed, from the middle of the batch


class NothingToDo(Step):
    def __init__(self, number: int) -> None:
        self.name = self.title = f"step-{number}"

    def check(self, ctx: Context) -> Verdict:
        return Done()


class Idle(Workflow[Params, Scope]):
    """Has as many steps as a join, and contacts no host."""

    name = "idle"

    def steps(self, params: Params, scope: Scope, run: Run) -> list[Step]:
        return [NothingToDo(number) for number in range(35)]


def add_nodes(count: int) -> list[str]:
    shared: dict[str, Any] = {
        "credential": Credential.objects.create(name="ops", username="ops", password="unused"),
        "cluster": Cluster.objects.create(name="prod", endpoint="127.0.0.1:1", version="v1.33.4"),
    }
    names = [f"n{number}" for number in range(count)]
    Node.objects.bulk_create(
        Node(name=name, kubernetes_name=name, address="127.0.0.1", labels={"host": name}, **shared)
        for name in names
    )
    return names


def cost(work: Callable[[], object]) -> tuple[float, int]:
    """Return the processor's seconds and the number of queries."""
    with CaptureQueriesContext(connection) as queries:
        work_began = time.process_time()
        work()
        return time.process_time() - work_began, len(queries)


def requests(names: list[str]) -> dict[str, tuple[float, int]]:
    found = {"Start": cost(lambda: actions.start(RunRequest(workflow="join", nodes=names), actor=ACTOR))}
    batch = Run.objects.get(parent=None)
    found["Cancel"] = cost(lambda: actions.cancel(batch, actor=ACTOR))
    found["Resume"] = cost(lambda: actions.resume(batch, actor=ACTOR))
    return found


def turns(names: list[str]) -> dict[str, float]:
    """The parent takes a turn after each child, as it does when the children end one by one."""
    batch = actions.start(RunRequest(workflow="idle", nodes=names, parallelism=1), actor=ACTOR)
    first_half = batch.children.order_by("id")[: (len(names) - SAMPLE) // 2]
    Run.objects.filter(pk__in=first_half.values("pk")).update(state="succeeded", held=False)
    began = time.process_time()
    for _ in range(2 * SAMPLE):
        work_on_run(claimable().values_list("pk", flat=True)[0])
    each = (time.process_time() - began) / SAMPLE
    if len(names) > SAMPLE:
        actions.pause(batch, actor=ACTOR)
    work_on_run(batch.pk)
    time.sleep(10)
    return {"each": each, "due": claimable().count()}


json.dump({"requests": requests, "turns": turns}[sys.argv[1]](add_nodes(int(sys.argv[2]))), sys.stdout)
