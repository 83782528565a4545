"""Starting a workflow: its form, then its plan, then the run."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.pages.errors import needs
from controlplane.pages.forms import render_form
from provisioning import actions
from provisioning.engine.models import Run
from provisioning.pages import offers
from provisioning.pages.forms import ScheduleForm, StartForm
from provisioning.run_requests import RunRequest
from provisioning.workflows import WORKFLOWS


@needs(Role.OPERATOR)
def new(request: HttpRequest) -> HttpResponse:
    workflow, nodes = WORKFLOWS.get(request.GET.get("workflow", "")), request.GET.getlist("nodes")
    if workflow is None:
        return render(request, "runs/choose.html", {"workflows": offers.all_workflows(), "nodes": nodes})
    form = StartForm(request, workflow)
    if form.is_valid():
        with form.showing_refusal():
            return redirect("run", actions.start(form.run_request(), actor=Actor.of(request)).pk)
    return render_form(request, "runs/new.html", form, workflow=workflow)


@needs(Role.OPERATOR)
def from_plan(request: HttpRequest, pk: str) -> HttpResponse:
    """The plan's own button posts here; the page is seen to choose a time, or after a refusal."""
    plan, form = get_object_or_404(Run, pk=pk, plan=True), ScheduleForm(request)
    if (workflow := WORKFLOWS.get(plan.workflow)) and not workflow.makes_batches:
        del form.fields["defer_until"]
    if form.is_valid():
        with form.showing_refusal():
            run = actions.start(RunRequest(from_plan=plan.pk, **form.cleaned_data), actor=Actor.of(request))
            return redirect("run", run.pk)
    return render_form(request, "runs/schedule.html", form, run=plan)
