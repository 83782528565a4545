"""The forms that start a run. Each one builds a RunRequest."""

from typing import Any

from django import forms
from django.http import HttpRequest

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role
from controlplane.errors import some_of
from controlplane.pages.fields import JsonField
from controlplane.pages.forms import PageForm
from controlplane.times import UtcDateTimeField
from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.pages import choices, initial, schema_fields
from provisioning.pages.offers import PARAM
from provisioning.runs import plan_summary, windows
from provisioning.runs.approval_rules import is_destructive
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.request import MAX_NODES, RunRequest
from provisioning.workflows.base.workflow import AnyWorkflow

PARAMS_IN_VIEW = 4  # a workflow declares its most used parameters first
BATCH = ("selector", "parallelism", "first", "max_failures", "per_pool", "overrides")
TARGET_FIELDS = ("nodes", "hardware", "cluster", "count", "stack", "defer_until", *BATCH)
EMPTY = forms.Field.empty_values


def _count(label: str, help_text: str = "") -> forms.IntegerField:
    return forms.IntegerField(
        label=label, help_text=help_text, required=False, min_value=1, max_value=MAX_NODES
    )


class ScheduleForm(PageForm):
    """The times of a run. A plan does not store them, so they are entered when the plan is started."""

    start_at = UtcDateTimeField(label="Start at (UTC)", required=False, help_text="Leave empty to start now.")
    defer_until = UtcDateTimeField(
        label="Wait for offline nodes until (UTC)",
        required=False,
        help_text="Leave empty if the run should not wait for offline nodes.",
    )


class ConfirmForm(ScheduleForm):
    """The form that starts a run from a plan."""

    field_order = ["name"]

    override_window = forms.BooleanField(
        label="Begin even outside the maintenance windows", required=False, help_text="This is audited."
    )

    def __init__(self, request: HttpRequest, plan: Run) -> None:
        super().__init__(request)
        self.expected = name_to_type(plan)
        if (workflow := WORKFLOWS.get(plan.workflow)) and not workflow.targets.makes_batches:
            del self.fields["defer_until"]
        if not windows.warnings_for(plan):
            del self.fields["override_window"]
        if self.expected:
            widget = forms.TextInput({"autocomplete": "off"})
            summary = plan_summary.summarize(plan)
            erased = some_of(summary.erasures, 20) if summary else ""
            self.fields["name"] = forms.CharField(
                label=f"Type {self.expected} to confirm", help_text=erased, widget=widget
            )
        self.order_fields(self.field_order)

    def clean_name(self) -> None:
        if self.cleaned_data["name"] != self.expected:
            raise forms.ValidationError(f"Nothing was started. To confirm, type exactly: {self.expected}")

    def run_request(self, plan: Run) -> RunRequest:
        times = {name: value for name, value in self.cleaned_data.items() if name != "name"}
        return RunRequest(from_plan=plan.pk, **times)


def name_to_type(plan: Run) -> str:
    """Return the name to type before a destructive plan starts, or "" if none is needed or it was typed."""
    return plan.subject if any(is_destructive(one) and not _was_typed(one) for one in plan.members()) else ""


def _was_typed(run: Run) -> bool:
    return bool(run.params.get("confirm")) and not run.rollback_of_id


class StartForm(ScheduleForm):
    """The form that plans or starts a workflow. Its fields depend on the workflow."""

    lacks_empty_cluster = False

    nodes = forms.CharField(required=False)
    hardware = forms.CharField(
        label="Machines", required=False, help_text="Machine names, separated by spaces."
    )
    cluster = forms.ChoiceField(required=False)
    count = _count("Number of machines", "Instead of naming machines, use this many that match the selector.")
    selector = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Instead of giving names, select by labels, such as `rack=a1,!retired`.",
    )
    stack = forms.CharField(
        required=False,
        help_text="The Tinkerbell stack to select machines from. Leave empty for the default stack.",
    )
    parallelism = _count("Nodes at a time")
    first = forms.CharField(
        label="First node",
        required=False,
        help_text="This node runs first, on its own. The other nodes start only if it succeeds.",
    )
    max_failures = _count("Failure limit")
    per_pool = _count("Nodes of one pool at a time", "By default there is no limit.")
    overrides = JsonField(
        required=False,
        example='{"shop-1": {"mode": "edge"}}',
        help_text="Different parameters for individual nodes or machines, by name.",
    )

    def __init__(self, request: HttpRequest, workflow: AnyWorkflow) -> None:
        super().__init__(request)
        self.workflow, self.plans = workflow, workflow.plans_first
        params = schema_fields.fields_for(workflow.schema())
        self.fields |= {PARAM + name: field for name, field in params.items()}
        self.initial = initial.values_for(self.fields, request.GET, request.user)
        if confirm := self.fields.get(initial.CONFIRM):
            confirm.widget.attrs["autocomplete"] = "off"
        operable = visible(Cluster.objects.order_by("name"), request.user, Role.OPERATOR)
        self._clusters = operable.values_list("name", flat=True)
        self._set_cluster_choices()
        self._fit_to_workflow()
        self._collapse_rare_fields(params)
        cluster = self.data.get("cluster") or self.initial.get("cluster", "")
        choices.use_drop_downs(self, cluster if cluster in self._clusters else "")

    def _collapse_rare_fields(self, params: dict[str, forms.Field]) -> None:
        topics = self.workflow.form.groups
        placed = [name for name in params if name not in Params.model_fields][:PARAMS_IN_VIEW]
        placed = [*(self.workflow.form.in_view or placed)]
        placed += [name for names in topics.values() for name in names]
        rare = tuple(name for name in params if name not in placed and not params[name].required)
        self.folded = {
            **{title: [PARAM + name for name in names] for title, names in topics.items()},
            "More parameters": [PARAM + name for name in rare],
            "Batch": ("count", "stack", *BATCH),
            "Schedule": list(ScheduleForm.base_fields),
        }

    def _fit_to_workflow(self) -> None:
        workflow, targets, nodes = self.workflow, self.workflow.targets, self.fields["nodes"]
        nodes.label, nodes.help_text, nodes.required = targets.label, targets.help, not targets.makes_batches
        self.fields["parallelism"].help_text = f"The default is {workflow.batch_rules.parallelism}."
        limit = workflow.batch_rules.max_failures
        default = f"The default is {limit}." if limit else "By default there is no limit."
        self.fields["max_failures"].help_text = f"Start no more nodes after this many have failed. {default}"
        unused = [
            *(name for name in TARGET_FIELDS if name not in targets.form_fields),
            *only_if(self.plans, *ScheduleForm.base_fields),
            *only_if(workflow.only_reads, "defer_until"),
            *only_if("hardware" in targets.form_fields and not workflow.needs_cluster, "cluster"),
        ]
        for name in unused:
            self.fields.pop(name, None)

    def _set_cluster_choices(self) -> None:
        workflow, field, clusters = self.workflow, self.fields["cluster"], self._clusters
        assert isinstance(field, forms.ChoiceField)
        creates = workflow.needs_cluster and not workflow.needs_adopted_cluster
        field.required = creates or "nodes" not in workflow.targets.form_fields
        blank = "Choose…" if field.required else "The node's cluster"
        field.choices = [("", blank), *((name, name) for name in clusters)]
        if not workflow.needs_cluster:
            field.help_text = workflow.form.cluster_help
            return
        likely = clusters.filter(endpoint="") if creates else clusters
        if not workflow.targets.makes_batches:
            likely = likely.filter(nodes__name__in=self.initial.get("nodes", "").split()[:1]) or likely
        if len(likely) == 1:
            self.initial.setdefault("cluster", likely[0])
        self.lacks_empty_cluster = creates and not likely and not self.initial.get("cluster")

    def clean_overrides(self) -> dict[str, Any]:
        given = self.cleaned_data["overrides"] or {}
        if not (isinstance(given, dict) and all(isinstance(one, dict) for one in given.values())):
            raise forms.ValidationError(
                "Enter a JSON object that maps each node or machine name to an object of parameters."
            )
        return given

    def run_request(self) -> RunRequest:
        given = {name: value for name, value in self.cleaned_data.items() if value not in EMPTY}
        # Send an empty list if the user cleared a list that has a default. Otherwise the default would apply.
        given |= {
            name: [] for name, value in self.cleaned_data.items() if value == [] and self.fields[name].initial
        }
        params = {name.removeprefix(PARAM): given.pop(name) for name in list(given) if name.startswith(PARAM)}
        for name in given.keys() & {"nodes", "hardware"}:
            given[name] = given[name].replace(",", " ").split()
        return RunRequest(workflow=self.workflow.name, params=params, plan=self.plans, **given)
