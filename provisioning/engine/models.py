"""Runs and everything that they have done. These rows are the source of truth; workers only cache them."""

import secrets

from django.db import models
from django.db.models import Exists, OuterRef, Q

from controlplane.accounts.actor import Actor
from controlplane.encryption import EncryptedDictField, EncryptedTextField
from nodes.hardware.models import Hardware
from nodes.models import Cluster, Node


class RunState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StepState(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class PassedOver(models.TextChoices):
    """Why a batch has skipped one of its nodes, without counting that as a failure."""

    OFFLINE = "offline"
    DELETED = "deleted"
    OVERTAKEN = "overtaken"  # a later run has changed the node


STOPPED = (RunState.FAILED, RunState.CANCELLED)
UNFINISHED = (RunState.QUEUED, RunState.RUNNING, RunState.WAITING)
UNFINISHED_STEP = (StepState.PENDING, StepState.RUNNING, StepState.WAITING)


def as_stored(actor: Actor) -> dict[str, str]:
    return {"name": actor.name, "source": actor.source, "request_id": actor.request_id}


def new_uid() -> str:
    return secrets.token_hex(6)


class Run(models.Model):
    # The request.
    workflow = models.CharField(max_length=64)
    params = models.JSONField(default=dict)
    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="runs")
    hardware = models.ForeignKey(Hardware, models.SET_NULL, null=True, related_name="runs")
    subject = models.CharField(
        max_length=320, help_text="The target's name at the time of the request, or a batch's size."
    )
    cluster = models.ForeignKey(Cluster, models.SET_NULL, null=True, related_name="runs")
    scope = models.JSONField(
        default=dict,
        help_text="The inventory data that the list of steps depends on, at the time of the request.",
    )
    plan = models.BooleanField(default=False)
    is_preview = models.BooleanField(default=False, help_text="A plan whose author may not start it.")
    only_reads = models.BooleanField(
        default=False, help_text="The run takes no lock and applies nothing, but records what it finds."
    )
    from_plan = models.ForeignKey("self", models.PROTECT, null=True, related_name="applications")
    rollback_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="rollbacks")
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children", db_index=False)
    part_of = models.ForeignKey(
        "self",
        models.CASCADE,
        null=True,
        related_name="parts",
        db_index=False,
        help_text="The run that has started this run as one of its steps.",
    )
    batch = models.JSONField(null=True, help_text="A batch's rules for starting its child runs.")
    start_at = models.DateTimeField(null=True)
    defer_until = models.DateTimeField(null=True)
    awaits_host = models.BooleanField(
        default=False, help_text="The run first waits for its host's sshd to start."
    )
    overrides_window = models.BooleanField(
        default=False, help_text="The run may begin outside the maintenance windows."
    )

    # Who requested the run.
    requested_by = models.CharField(max_length=200)
    source = models.CharField(max_length=200)
    request_id = models.CharField(max_length=64, blank=True)
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    resumed_by = models.JSONField(
        null=True, help_text="The `name`, `source` and `request_id` of whoever last resumed the run."
    )
    cancelled_by = models.JSONField(
        null=True,
        help_text="The `name`, `source` and `request_id` of whoever cancelled the run. A resume clears this.",
    )

    # Which worker has the run, and when it is due.
    uid = models.CharField(
        max_length=12,
        default=new_uid,
        help_text="Identifies the run on hosts, where its ID might not be unique.",
    )
    epoch = models.PositiveIntegerField(default=0)
    takeovers = models.PositiveIntegerField(
        default=0,
        help_text="How often the run was taken over from a lost worker since it last made progress.",
    )
    worker = models.CharField(max_length=200, blank=True)
    lease_until = models.DateTimeField(null=True)
    wake_at = models.DateTimeField(null=True)
    held = models.BooleanField(default=False, help_text="A child run that its batch has not started yet.")
    awaits_window = models.BooleanField(
        default=False, help_text="The run has given up its locks until a maintenance window opens."
    )
    paused = models.BooleanField(default=False)
    cancel_requested = models.BooleanField(default=False)

    # The outcome.
    state = models.CharField(max_length=16, choices=RunState, default=RunState.QUEUED)
    passed_over = models.CharField(max_length=16, choices=PassedOver, blank=True)
    waiting_for = models.TextField(blank=True)
    changed = models.BooleanField(default=False)
    problems = models.JSONField(default=list, help_text="Each problem has a step, a cause and a remedy.")
    notes = models.JSONField(default=list, help_text="Warnings that belong to no step.")
    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["state", "wake_at"]),
            *(models.Index(fields=[name, "-id"]) for name in ("state", "requested_by")),
            # A partial index: SQLite would wrongly use a full one to find the many runs that have no parent.
            models.Index(fields=["parent"], condition=Q(parent__isnull=False), name="children_of_a_run"),
            # A batch counts and picks its children from this index, without reading their rows.
            models.Index(
                fields=["parent", "state", "id", "held", "changed"],
                condition=Q(parent__isnull=False),
                name="children_by_state",
            ),
            models.Index(fields=["part_of"], condition=Q(part_of__isnull=False), name="parts_of_a_run"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["requested_by", "idempotency_key"],
                condition=~Q(idempotency_key=""),
                name="one_run_per_idempotency_key",
            )
        ]

    def __str__(self) -> str:
        return f"run {self.pk}: {self.title}"

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        """Match these clusters' runs, the runs on their spare nodes, and batches of only such runs."""
        own = Q(cluster__in=ids) | Q(cluster=None, node__in=Node.objects.filter(Node.of_clusters(ids)))
        others = Run.objects.filter(parent=OuterRef("pk")).exclude(own)
        return own | Q(~Exists(others), cluster=None, batch__isnull=False)

    @staticmethod
    def concerning(kind: str, pk: int) -> Q:
        """Match the runs in the history of a node, a machine or a cluster, and their batches."""
        if kind not in ("node", "hardware", "cluster"):
            return Q(pk__in=[])
        own = Run.objects.filter(**{kind: pk}, plan=False, only_reads=False)
        found = own.values("pk").union(own.values("parent"))
        if kind == "node":
            found = found.union(RunStep.objects.filter(node=pk, changed=True).order_by().values("run"))
        return Q(pk__in=found)

    def members(self) -> list["Run"]:
        """Return the runs that have steps: a batch's children, or else the run itself."""
        return list(self.child_runs()) if self.is_batch else [self]

    def child_runs(self) -> "models.QuerySet[Run]":
        """Return the children in order, with their targets. They share one copy of each cluster."""
        children = self.children.select_related("node", "hardware").order_by("id")
        return children.prefetch_related("cluster", "from_plan", "rollback_of")

    @property
    def title(self) -> str:
        return f"{'plan ' if self.plan else ''}{self.activity} {self.subject}"

    @property
    def activity(self) -> str:
        return f"rollback of {self.workflow}" if self.rollback_of_id else self.workflow

    @property
    def target_id(self) -> int | None:
        """The id of the machine or the node that the run was requested for."""
        return self.hardware_id or self.node_id

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def applies(self) -> bool:
        return not (self.plan or self.only_reads)

    @property
    def is_batch(self) -> bool:
        return self.batch is not None

    @property
    def error(self) -> str | None:
        return " ".join(f"{problem['cause']} {problem['remedy']}" for problem in self.problems) or None

    @property
    def warnings(self) -> list[str]:
        return [*self.notes, *(step.warning for step in self.steps.all() if step.warning)]

    @property
    def actor(self) -> Actor:
        """The user who started or last resumed the run. Their permissions were checked at that time."""
        if self.resumed_by:
            return Actor.system(**self.resumed_by)
        return Actor.system(self.requested_by, self.source, self.request_id)


class RunStep(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="steps")
    name = models.CharField(max_length=100)
    title = models.CharField(max_length=200)
    node = models.ForeignKey(Node, models.SET_NULL, null=True, related_name="+")
    irreversible = models.BooleanField(default=False)
    repeats = models.BooleanField(default=False, help_text="The step runs again when its run is resumed.")

    state = models.CharField(max_length=16, choices=StepState, default=StepState.PENDING)
    verdict = models.CharField(max_length=16, blank=True)
    changes = models.JSONField(
        null=True, default=list, help_text="A list of `StoredChange`. Null in runs that have only a diff."
    )
    forecast = models.BooleanField(
        default=False, help_text="In a plan: the result is a prediction, because it depends on earlier steps."
    )
    diff = models.TextField(blank=True, help_text="The changes as readable text.")
    warning = models.TextField(blank=True)
    changed = models.BooleanField(default=False, help_text="Set before the change begins.")
    outputs = EncryptedDictField(default=dict)
    waiting_since = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    retries = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["run", "id"], condition=~Q(warning=""), name="steps_with_a_warning")]
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="step_name_unique_in_run")]

    def __str__(self) -> str:
        return self.name


class Attempt(models.Model):
    step = models.ForeignKey(RunStep, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    started_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["step", "number"], name="attempt_number_unique")]

    def __str__(self) -> str:
        return f"attempt {self.number}"


class Command(models.Model):
    """A command that changes a host. The row is written before the command is launched."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="commands")
    name = models.CharField(max_length=100)
    unit = models.CharField(max_length=250)
    stoppable = models.BooleanField()
    offset = models.PositiveIntegerField(default=0, help_text="How many bytes of the output are in the log.")
    outcome = models.CharField(max_length=16, blank=True, help_text="Empty while the command may be running.")
    exit_status = models.IntegerField(null=True)
    discarded = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "name"], name="command_once_per_attempt")]

    def __str__(self) -> str:
        return self.unit


class LogChunk(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="log", db_index=False)
    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="log")
    time = models.DateTimeField(auto_now_add=True, db_index=True)
    text = models.TextField()

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["run", "id"])]

    def __str__(self) -> str:
        return self.text


class Lock(models.Model):
    key = models.CharField(max_length=64, unique=True)
    run = models.ForeignKey(Run, models.CASCADE, related_name="locks")

    def __str__(self) -> str:
        return self.key


class DigestKey(models.Model):
    """The key for all digests of changes. It is a row so that it survives key rotations and restores."""

    key = EncryptedTextField(default=secrets.token_hex)

    def __str__(self) -> str:
        return "digest key"


class Worker(models.Model):
    """A worker's heartbeat. It shows people which workers are running. Runs never depend on it."""

    name = models.CharField(max_length=200, unique=True)
    seen_at = models.DateTimeField()
    threads = models.PositiveIntegerField()
    busy = models.PositiveIntegerField()

    def __str__(self) -> str:
        return self.name


SCHEDULER = "(schedule)"  # the requester of scheduled runs; no user can have this name
