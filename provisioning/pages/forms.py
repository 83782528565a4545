"""The forms that become a RunRequest."""

from typing import Any

from django import forms
from django.http import HttpRequest

from controlplane.pages.fields import MomentField
from controlplane.pages.forms import PageForm
from nodes.models import Cluster
from provisioning.pages import initial, offers, schema_fields
from provisioning.pages.offers import PARAM
from provisioning.run_requests import MAX_NODES, RunRequest
from provisioning.workflows.base import Params, Workflow

PARAMS_IN_VIEW = 3  # a workflow declares its most used parameters first
BATCH = ("selector", "parallelism", "first", "max_failures", "per_pool")
ONLY_FOR_EACH = (*BATCH, "defer_until")
EMPTY = forms.Field.empty_values


def _count(label: str, help_text: str) -> forms.IntegerField:
    return forms.IntegerField(
        label=label, help_text=help_text, required=False, min_value=1, max_value=MAX_NODES
    )


class ScheduleForm(PageForm):
    """What a plan does not hold, and so is asked when it is started."""

    start_at = MomentField(label="Start at (UTC)", required=False, help_text="By default at once.")
    defer_until = MomentField(
        label="Wait for offline nodes until (UTC)",
        required=False,
        help_text="By default an offline node fails.",
    )


class StartForm(ScheduleForm):
    nodes = forms.CharField(required=False, help_text="Their names, with spaces between them.")
    cluster = forms.ChoiceField(required=False)
    selector = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Instead of names, choose nodes by their labels: `rack=a1,!retired`.",
    )
    parallelism = _count("Nodes at a time", "10 by default.")
    first = forms.CharField(
        label="First node", required=False, help_text="It must succeed alone before the others start."
    )
    max_failures = _count("Failure limit", "Start no more nodes once this many have failed.")
    per_pool = _count("Nodes of one pool at a time", "By default there is no limit.")

    def __init__(self, request: HttpRequest, workflow: Workflow[Any]) -> None:
        super().__init__(request)
        self.workflow, self.plans = workflow, workflow.name not in offers.WITHOUT_PLAN
        params = schema_fields.fields_for(workflow.schema())
        self.fields |= {PARAM + name: field for name, field in params.items()}
        self.initial = initial.values_for(self.fields, request.GET)
        self._offer_clusters()
        self._fit_to_workflow()
        in_view = [name for name in params if name not in Params.model_fields][:PARAMS_IN_VIEW]
        rare = [PARAM + name for name in params if name not in in_view and not params[name].required]
        self.folded = {"More parameters": rare, "Batch": BATCH, "Schedule": list(ScheduleForm.base_fields)}

    def _fit_to_workflow(self) -> None:
        takes = self.workflow.takes
        unused = [*(ScheduleForm.base_fields if self.plans else ())]
        if takes != "each":
            unused += ONLY_FOR_EACH
            self.fields["nodes"].required = True
        if takes == "one":
            self.fields["nodes"].label, self.fields["nodes"].help_text = "Node", "Its name in the inventory."
        elif takes == "none":
            unused.append("nodes")
        for name in unused:
            self.fields.pop(name, None)

    def _offer_clusters(self) -> None:
        field = self.fields["cluster"]
        assert isinstance(field, forms.ChoiceField)
        names = list(Cluster.objects.order_by("name").values_list("name", flat=True))
        field.required = self.workflow.takes == "none"
        blank = "Choose…" if field.required else "The node's own"
        field.choices = [("", blank), *((name, name) for name in names)]
        if field.required:  # the form has no nodes, so those of the link can only name the cluster
            of_nodes = Cluster.objects.filter(nodes__name__in=self.initial.get("nodes", "").split()[:1])
            names = list(of_nodes.values_list("name", flat=True)) or names
        if not self.workflow.needs_cluster:
            field.help_text = "Optional. For a node that has none, `adopt` makes one."
        elif len(names) == 1:
            self.initial.setdefault("cluster", names[0])

    def run_request(self) -> RunRequest:
        given = {name: value for name, value in self.cleaned_data.items() if value not in EMPTY}
        params = {name.removeprefix(PARAM): given.pop(name) for name in list(given) if name.startswith(PARAM)}
        nodes = given.pop("nodes", "").replace(",", " ").split()
        return RunRequest(workflow=self.workflow.name, nodes=nodes, params=params, plan=self.plans, **given)
