"""The pages that start a workflow: the user fills in a form, reviews the plan, and starts the run."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.pages.bulk import BulkAction, bulk_action_view
from controlplane.pages.errors import requires_role
from controlplane.pages.forms import PageForm, render_form
from controlplane.pages.lists import selected_rows
from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.pages import applying, offers
from provisioning.pages.forms import ConfirmForm, StartForm
from provisioning.runs import actions
from provisioning.workflows import WORKFLOWS, in_page_order
from provisioning.workflows.base.request import RunRequest


@requires_role(Role.OPERATOR, per_cluster=True)
def new(request: HttpRequest) -> HttpResponse:
    workflow, nodes = WORKFLOWS.get(request.GET.get("workflow", "")), request.GET.getlist("nodes")
    if workflow is None:
        return render(request, "runs/choose.html", {"workflows": in_page_order(), "nodes": nodes})
    if workflow.needs_global_role:
        authorize(Actor.of(request), Role.OPERATOR)
    if workflow.targets.name == "file":
        return applying.form_page(request)
    form = StartForm(request, workflow)
    if form.is_valid():
        with form.showing_refusal():
            return redirect("run", actions.start(form.run_request(), actor=Actor.of(request)).pk)
    return render_form(request, "runs/new.html", form, workflow=workflow)


@requires_role(Role.OPERATOR, per_cluster=True)
def from_plan(request: HttpRequest, pk: str) -> HttpResponse:
    """Start a run from a plan.

    The plan's Start button posts here. The form is shown only to schedule the run, or after an error.
    """
    plan = get_object_or_404(visible(Run.objects.all(), request.user), pk=pk, plan=True)
    authorize(actor := Actor.of(request), Role.OPERATOR, plan)
    form = ConfirmForm(request, plan)
    if form.is_valid():
        with form.showing_refusal():
            return redirect("run", actions.start(form.run_request(plan), actor=actor).pk)
    return render_form(request, "runs/schedule.html", form, run=plan)


@requires_role(Role.OPERATOR, per_cluster=True)
def on_clusters(request: HttpRequest) -> HttpResponse:
    """Start a workflow on the selected clusters. These workflows change no cluster, so they need no plan."""
    name = request.GET.get("workflow", "")
    if name not in offers.for_selected_clusters():
        raise Http404

    def start(cluster: Cluster) -> None:
        actions.start(RunRequest(workflow=name, cluster=cluster.name), actor=Actor.of(request))

    clusters = selected_rows(request, Cluster.objects.only("name").order_by("name"), "clusters")
    bulk_action = BulkAction(WORKFLOWS[name].bulk_label, WORKFLOWS[name].description, start)
    return bulk_action_view(request, clusters, bulk_action, PageForm(request), reverse("runs"))
