"""Starting a workflow: its form, then its plan, then the run."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.pages.errors import needs
from controlplane.pages.forms import render_form
from provisioning import actions
from provisioning.engine.models import Run
from provisioning.pages import offers
from provisioning.pages.forms import PARAM, ScheduleForm, StartForm
from provisioning.pages.queries import family
from provisioning.run_requests import RunRequest
from provisioning.workflows import WORKFLOWS


@needs(Role.OPERATOR)
def new(request: HttpRequest) -> HttpResponse:
    workflow, nodes = WORKFLOWS.get(request.GET.get("workflow", "")), request.GET.getlist("nodes")
    if workflow is None:
        return render(request, "runs/choose.html", {"workflows": offers.all_workflows(), "nodes": nodes})
    initial = {"nodes": " ".join(nodes)} | _as_asked_before(request.GET.get("like", ""))
    form = StartForm(request, workflow, initial)
    if form.is_valid():
        with form.showing_refusal():
            return redirect("run", actions.start(form.run_request(), actor=Actor.of(request)).pk)
    return render_form(request, "runs/new.html", form, workflow=workflow)


@needs(Role.OPERATOR)
def from_plan(request: HttpRequest, pk: str) -> HttpResponse:
    """The plan's own button posts here; the page is seen to choose a time, or after a refusal."""
    plan, form = get_object_or_404(Run, pk=pk, plan=True), ScheduleForm(request)
    if form.is_valid():
        with form.showing_refusal():
            run = actions.start(RunRequest(from_plan=plan.pk, **form.cleaned_data), actor=Actor.of(request))
            return redirect("run", run.pk)
    return render_form(request, "runs/schedule.html", form, run=plan)


def _as_asked_before(run_id: str) -> dict[str, Any]:
    """The form's values for planning an earlier run again."""
    run = Run.objects.filter(pk=run_id).first() if run_id.isdecimal() and len(run_id) < 19 else None
    if run is None:
        return {}
    members = list(family(run).select_related("node"))
    names = {one.node.pk: one.node.name for one in members if one.node}
    # A parameter that differs between nodes came from their defaults, and will again.
    initial = {
        PARAM + name: value
        for name, value in members[0].params.items()
        if all(one.params.get(name) == value for one in members)
    }
    initial |= {"nodes": " ".join(names.values()), "cluster": run.cluster.name if run.cluster else ""}
    return initial | (run.batch | {"first": names.get(run.batch["first"])} if run.batch else {})
