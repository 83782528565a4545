"""The API's representations of run requests, runs, logs and workflows."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controlplane.api.serializers import StrictSerializer
from provisioning.engine.models import Attempt, LogChunk, Run, RunStep
from provisioning.monitoring import health
from provisioning.runs import approval_rules as approvals
from provisioning.runs import plan_summary, windows
from provisioning.workflows.base.request import MAX_NODES

MAX_WARNINGS = 20


def distinct_warnings(run: Run) -> list[str]:
    """Return a run's notes and the distinct warnings of its steps, or of its children's steps for a batch."""
    steps = RunStep.objects.filter(run__parent=run) if run.is_batch else RunStep.objects.filter(run=run)
    warnings = steps.exclude(warning="").order_by("warning").values_list("warning", flat=True).distinct()
    return [*run.notes, *warnings[:MAX_WARNINGS], *windows.warnings_for(run)]


class RunRequestSerializer(StrictSerializer):
    workflow = serializers.CharField(required=False)
    nodes = serializers.ListField(child=serializers.CharField(), required=False, max_length=MAX_NODES)
    hardware = serializers.ListField(child=serializers.CharField(), required=False, max_length=MAX_NODES)
    selector = serializers.CharField(
        required=False,
        max_length=2000,
        help_text="A label selector that chooses the nodes or machines, such as `rack=a1,!retired`.",
    )
    count = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_NODES,
        help_text="How many of the machines that match `selector` to use.",
    )
    stack = serializers.CharField(
        required=False,
        help_text="The Tinkerbell stack to select machines from. If omitted, the default stack is used.",
    )
    cluster = serializers.CharField(
        required=False,
        allow_null=True,
        help_text="The cluster's name. The default is the cluster that each node is assigned to.",
    )
    params = serializers.DictField(required=False)
    overrides = serializers.DictField(
        child=serializers.DictField(),
        required=False,
        help_text="Values that override `params` for individual nodes or machines, by name.",
    )
    plan = serializers.BooleanField(
        required=False,
        help_text="Only list the changes that a run would make. "
        "A plan takes no lock, and changes no host or cluster.",
    )
    from_plan = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=1,
        max_value=2**62,
        help_text="The ID of a plan to apply. The run stops if the plan is out of date.",
    )
    start_at = serializers.DateTimeField(required=False)
    override_window = serializers.BooleanField(
        required=False, help_text="Begin even outside the cluster's maintenance windows. This is audited."
    )
    parallelism = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_NODES,
        help_text="How many nodes to work on at a time. The default depends on the workflow: "
        "25 for `check`, 1 for `upgrade`, `patch`, `reboot`, `drain` and `renew-certs`, "
        "and 10 for the others.",
    )
    first = serializers.CharField(
        required=False,
        help_text="A node to run first, on its own. The other nodes start only if it succeeds.",
    )
    max_failures = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_NODES,
        help_text="Start no more nodes after this many have failed. By default there is no limit for "
        "`check`, `probe` and `accept-drift`, and the limit is 1 for the other workflows.",
    )
    per_pool = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_NODES,
        help_text="How many nodes of the same NodePool to work on at a time. By default there is no limit.",
    )
    defer_until = serializers.DateTimeField(
        required=False, help_text="Keep retrying unreachable nodes until this time."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in attrs.items() if value is not None}


class RollbackRequestSerializer(StrictSerializer):
    plan = serializers.BooleanField(
        default=False, help_text="Only plan the rollback. To apply the plan, start a run with `from_plan`."
    )


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    class Meta:
        model = Attempt
        fields = ["number", "started_at", "finished_at", "error"]


class ChangeSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    target = serializers.CharField()
    text = serializers.CharField(
        help_text="A human-readable summary of the change. The step's `diff` has the old and new values."
    )
    destructive = serializers.BooleanField()
    digest = serializers.CharField(
        help_text="Identical changes have the same digest within one Nodeyard installation."
    )


class StepSerializer(serializers.ModelSerializer[RunStep]):
    changes = ChangeSerializer(many=True, allow_null=True)
    attempts = AttemptSerializer(many=True)

    class Meta:
        model = RunStep
        fields = [
            "name",
            "title",
            "state",
            "verdict",
            "changes",
            "diff",
            "changed",
            "irreversible",
            "warning",
            "attempts",
        ]


class ProblemSerializer(serializers.Serializer[Any]):
    step = serializers.CharField()
    cause = serializers.CharField()
    remedy = serializers.CharField()
    code = serializers.CharField(required=False, help_text="`plan-outdated` if the run needs a new plan.")


class DestructionSerializer(serializers.Serializer[Any]):
    node = serializers.CharField(allow_null=True)
    text = serializers.CharField()


class GroupSerializer(serializers.Serializer[Any]):
    changes = serializers.IntegerField(help_text="The number of changes on each node of the group.")
    nodes = serializers.ListField(child=serializers.CharField())
    runs = serializers.ListField(child=serializers.IntegerField())


class PlanSummarySerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    changes = serializers.IntegerField()
    nodes = serializers.ListField(child=serializers.CharField(), help_text="The nodes that would change.")
    destructive = DestructionSerializer(many=True)
    deferred = serializers.ListField(
        child=serializers.CharField(),
        help_text="The nodes that were unreachable, so that their changes could not be listed.",
    )
    groups = GroupSerializer(
        many=True, help_text="The nodes of a batch, grouped by the changes that they have in common."
    )


class ApprovalSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(["needed", "given", "used", "declined"])
    by = serializers.CharField(allow_null=True)
    at = serializers.DateTimeField(allow_null=True)


class RunSummarySerializer(serializers.ModelSerializer[Run]):
    node = serializers.CharField(source="node.name", allow_null=True)
    hardware = serializers.CharField(source="hardware.name", allow_null=True)
    cluster = serializers.CharField(source="cluster.name", allow_null=True)
    error = serializers.CharField(allow_null=True)

    class Meta:
        model = Run
        fields = [
            *("id", "workflow", "subject", "node", "hardware", "cluster", "params", "plan", "only_reads"),
            *("from_plan", "rollback_of", "parent", "part_of"),
            *(
                "state",
                "passed_over",
                "changed",
                "error",
                "requested_by",
                "created_at",
                "started_at",
                "finished_at",
            ),
        ]


class RunSerializer(RunSummarySerializer):
    waiting_for = serializers.SerializerMethodField()
    awaits_window = serializers.SerializerMethodField(
        help_text="Whether the run, or one of its child runs or parts, waits for a maintenance window."
    )
    problems = ProblemSerializer(many=True)
    warnings = serializers.SerializerMethodField(
        help_text=f"For a batch, this includes up to {MAX_WARNINGS} distinct warnings from its child runs."
    )
    steps = StepSerializer(many=True)
    children = serializers.SerializerMethodField()
    parts = serializers.SerializerMethodField(
        help_text="The runs that the steps of an `apply` or a `recover` have started."
    )
    approval = serializers.SerializerMethodField(
        help_text="The state of the approval. Null if the run needs no approval."
    )
    summary = serializers.SerializerMethodField(
        help_text="A summary of the planned changes. Null unless the run is a plan that has succeeded."
    )

    class Meta(RunSummarySerializer.Meta):
        fields = [
            *RunSummarySerializer.Meta.fields,
            *(
                "waiting_for",
                "awaits_window",
                "cancel_requested",
                "paused",
                "problems",
                "warnings",
                "steps",
                "children",
            ),
            *("parts", "approval", "summary"),
        ]

    def get_warnings(self, run: Run) -> list[str]:
        return distinct_warnings(run) if run.is_batch else [*run.warnings, *windows.warnings_for(run)]

    def get_awaits_window(self, run: Run) -> bool:
        return windows.is_waiting(run)

    def get_waiting_for(self, run: Run) -> str | None:
        return health.waiting_for(run) or None

    @extend_schema_field(ApprovalSerializer(allow_null=True))
    def get_approval(self, run: Run) -> object:
        status = approvals.approval_status(run)
        return status and ApprovalSerializer(status).data

    @extend_schema_field(PlanSummarySerializer(allow_null=True))
    def get_summary(self, run: Run) -> object:
        summary = plan_summary.summarize(run)
        return summary and PlanSummarySerializer(summary).data

    def get_parts(self, run: Run) -> list[int]:
        return list(run.parts.order_by("id").values_list("id", flat=True))

    def get_children(self, run: Run) -> list[int]:
        return list(run.children.order_by("id").values_list("id", flat=True))


class LogChunkSerializer(serializers.ModelSerializer[LogChunk]):
    node = serializers.CharField(source="run.subject")
    step = serializers.CharField(source="attempt.step.name")
    attempt = serializers.IntegerField(source="attempt.number")

    class Meta:
        model = LogChunk
        fields = ["run", "node", "step", "attempt", "time", "text"]


class LogPageSerializer(serializers.Serializer[Any]):
    results = LogChunkSerializer(many=True)
    next = serializers.URLField(
        allow_null=True,
        help_text="The URL of the next page. Null once the run has ended and its whole log has been read.",
    )
    cursor = serializers.CharField(
        help_text="Send this as the `after` parameter to get only newer log entries."
    )


class WorkflowSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    description = serializers.CharField()
    takes = serializers.CharField(
        source="targets.name",
        help_text="What the workflow runs on. `each`: one run for each node. `one`: exactly one node. "
        "`all`: one run for all of the given nodes together. `none`: a cluster, without nodes. "
        "`hardware`: one run for each Tinkerbell machine. "
        "`members`: one run for each given node, or by default for each node of the cluster. "
        "`credential`: one run for each host that uses a credential. "
        "`file`: a fleet file, which is sent to `applies/`.",
    )
    destructive = serializers.BooleanField(
        help_text="True if the workflow is destructive. "
        "A cluster can require a second person's approval for such a run."
    )
    params = serializers.DictField(source="schema", help_text="The JSON Schema of the workflow's parameters.")


class WorkflowListSerializer(serializers.Serializer[Any]):
    results = WorkflowSerializer(many=True)
    next = serializers.URLField(allow_null=True)
