"""A workflow whose world is a set of names, so that the engine can be driven quickly and at any point."""

from collections import defaultdict
from datetime import timedelta

from django.db.models.functions import Now
from django.utils import timezone

from controlplane.accounts.actor import Actor
from nodes.models import Credential, Node
from provisioning.engine.changes import Change
from provisioning.engine.lease import claimable
from provisioning.engine.models import UNFINISHED, Run
from provisioning.engine.step import Blocked, Done, Needed, Step
from provisioning.errors import Failure
from provisioning.runs import actions
from provisioning.tasks import work_on_run
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.request import RunRequest
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.workflow import Workflow

ACTOR = Actor.system("tester", "a test")
THINGS = ("first", "second", "third")


class World:
    def __init__(self):
        self.things = set()  # of (node, name)
        self.history = []
        self.blocked = set()
        self.mishaps = defaultdict(list)  # what the next applies of a thing raise, or call

    def of(self, node):
        return {name for owner, name in self.things if owner == node}


class Thing(Step):
    def __init__(self, world, thing, present=True, **traits):
        self.world, self.thing, self.present = world, thing, present
        self.name = self.title = thing if present else f"remove-{thing}"
        vars(self).update(traits)

    def check(self, ctx):
        key = (ctx.node.name, self.thing)
        if key in self.world.blocked:
            return Blocked([Failure(f"{self.thing} is blocked.", "Unblock it.")])
        is_there = key in self.world.things or (
            not self.present and ctx.will_change(Thing(self.world, self.thing))
        )
        return Done() if is_there == self.present else Needed([Change("thing", self.name, says="{target}")])

    def apply(self, ctx):
        key = (ctx.node.name, self.thing)
        ctx.remember(by=ctx.run.pk)
        if self.present and self.world.mishaps[key]:
            mishap = self.world.mishaps[key].pop(0)
            if isinstance(mishap, BaseException):
                raise mishap
            if mishap(ctx) == "pretend":
                return
        ctx.lease.renew()  # as every write to a cluster does
        self.world.history.append((*key, self.present, key in self.world.things))
        (self.world.things.add if self.present else self.world.things.discard)(key)
        ctx.log(f"Applied {self.name}.")

    def undo(self, saved):
        return [Thing(self.world, self.thing, present=False)] if self.present else []


class Idle(Step):
    def __init__(self, name, look=lambda ctx: None, warning=""):
        self.name = self.title = name
        self.look, self.warning = look, warning

    def check(self, ctx):
        self.look(ctx)
        return Done(self.warning)


class Toy(Workflow[Params, Scope]):
    """Makes three things, with the help of a token that must not outlive the run."""

    name = "toy"
    needs_cluster = needs_adopted_cluster = False
    world = World()

    def steps(self, params, scope, run):
        world = self.world
        return [
            Thing(world, "first"),
            Token(world, "token", repeats_on_resume=True),
            Thing(world, "second"),
            Thing(world, "token", present=False, always_runs=True),
            Thing(world, "third"),
        ]


class Token(Thing):
    def check(self, ctx):
        return Done() if "second" in self.world.of(ctx.node.name) else super().check(ctx)


TOY = WORKFLOWS.pop("toy")  # only there during the tests that ask for it


def add_nodes(*names, **fields):
    credential = Credential.objects.get_or_create(name="unused", username="root")[0]
    for name in names:
        Node.objects.create(
            name=name, kubernetes_name=name, address="127.0.0.1", credential=credential, **fields
        )


def start(*nodes, **request):
    return actions.start(RunRequest(workflow="toy", nodes=list(nodes), **request), actor=ACTOR)


def let_time_pass():
    """Every sleep ends, and the lease of every worker that has died."""
    past = timezone.now() - timedelta(seconds=1)
    Run.objects.filter(state="running").update(lease_until=past)
    Run.objects.filter(state__in=("queued", "waiting"), wake_at__gt=Now()).update(wake_at=past)


def work_once():
    for run_id in list(claimable().order_by("id").values_list("pk", flat=True)):
        work_on_run(run_id)


def work_until_idle(*runs):
    for _ in range(50):
        if not Run.objects.filter(state__in=UNFINISHED).exists():
            break
        let_time_pass()
        work_once()
    else:
        raise AssertionError(f"these never ended: {list(Run.objects.filter(state__in=UNFINISHED))}")
    for run in runs:
        run.refresh_from_db()
