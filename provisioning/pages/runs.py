"""The pages that list and show runs, and the actions on a run, such as cancel and resume."""

from collections.abc import Callable
from functools import partial

import django_filters as filters
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.downloads import streamed
from controlplane.errors import Refusal
from controlplane.pages import spreadsheets
from controlplane.pages.bulk import BulkAction, bulk_action_view
from controlplane.pages.errors import flash_refusal, requires_role
from controlplane.pages.forms import PageForm
from controlplane.pages.lists import containing, listing, selected_rows
from provisioning.engine.models import Run, RunState
from provisioning.pages.queries import listed_runs, on_node, top_level, within_one_cluster
from provisioning.pages.run_parts import RunPage
from provisioning.runs import actions, approvals, run_log
from provisioning.workflows import WORKFLOWS

# If an action creates and returns a new run, the browser is redirected to that run.
RUN_ACTIONS: dict[str, Callable[..., Run | None]] = {
    "approve": approvals.approve,
    "decline": approvals.decline,
    "withdraw": approvals.withdraw,
    "cancel": actions.cancel,
    "pause": actions.pause,
    "resume": actions.resume,
    "override-window": actions.override_window,
    "rollback": partial(actions.rollback, plan=True),
}
BULK_DESCRIPTIONS = {
    "cancel": "Each run stops at its next safe point, and runs its clean-up steps.",
    "resume": "Each run continues from the step where it stopped.",
}
COLUMNS = {
    name: name for name in ("id", "workflow", "subject", "cluster", "plan", "state", "changed", "error")
}
COLUMNS |= {name: name for name in ("requested_by", "created_at", "started_at", "finished_at")}


class RunFilters(filters.FilterSet):
    sorts = {
        "id": "id",
        "state": "state",
        "cluster": "cluster__name",
        "by": "requested_by",
        "asked": "id",
    }
    is_history = True

    q = filters.CharFilter("subject requested_by", label="Target or user", method=containing)
    node = filters.CharFilter(label="Node", method=lambda runs, _, name: on_node(runs, name))
    cluster = filters.CharFilter("cluster__name", label="Cluster")
    workflow = filters.ChoiceFilter(
        label="Workflow", choices=lambda: [(name, name) for name in sorted(WORKFLOWS)], empty_label="Any"
    )
    state = filters.ChoiceFilter(label="State", choices=RunState.choices, empty_label="Any")
    plan = filters.ChoiceFilter(label="Kind", choices=[(0, "Runs"), (1, "Plans")], empty_label="Any")


@require_safe
def index(request: HttpRequest) -> HttpResponseBase:
    # A batch is listed without its child runs, unless the request is for one node or for selected runs.
    includes_children = request.GET.get("node") or "runs" in request.GET
    if includes_children:
        runs = listed_runs()
    elif request.GET.get("cluster"):
        runs = within_one_cluster(listed_runs())
    else:
        runs = top_level(listed_runs(), request.user)
    context = listing(request, RunFilters, runs)
    if spreadsheets.is_wanted(request):
        return spreadsheets.export(request, "runs", context["rows"], COLUMNS)
    is_live = not all(run.is_finished for run in context["page"])
    return render(request, "runs/list.html", context | {"is_live": is_live})


@never_cache
@require_safe
def show(request: HttpRequest, pk: str) -> HttpResponse:
    run = _find(request, pk)
    return render(request, "runs/run.html", {"run": run, "live": RunPage(request, run)})


@never_cache
@require_safe
def updates(request: HttpRequest, pk: str) -> HttpResponse:
    run, query = _find(request, pk), request.GET
    try:
        live = RunPage(request, run, query.get("after", ""), int(query.get("attempt", 0)))
    except (Refusal, ValueError):
        raise BadRequest from None
    seen = query.get("seen", "").split(".")
    changed = [part for part in live.all_parts if part.digest not in seen]
    return render(request, "runs/live/updates.html", {"live": live, "changed": changed})


@require_safe
def log(request: HttpRequest, pk: str) -> StreamingHttpResponse:
    return streamed(f"run-{pk}.log", "text/plain; charset=utf-8", run_log.as_text(_find(request, pk)))


@require_POST
@requires_role(Role.OPERATOR, per_cluster=True)
def steer(request: HttpRequest, pk: str, verb: str) -> HttpResponse:
    authorize(actor := Actor.of(request), Role.OPERATOR, run := _find(request, pk))
    with flash_refusal(request):
        run = RUN_ACTIONS[verb](run, actor=actor) or run
    return redirect("run", run.pk)


@requires_role(Role.OPERATOR, per_cluster=True)
def steer_many(request: HttpRequest, verb: str) -> HttpResponse:
    bulk_action = BulkAction(
        verb.capitalize(), BULK_DESCRIPTIONS[verb], partial(RUN_ACTIONS[verb], actor=Actor.of(request))
    )
    return bulk_action_view(
        request,
        selected_rows(request, listed_runs(), "runs"),
        bulk_action,
        PageForm(request),
        reverse("runs"),
    )


def _find(request: HttpRequest, pk: str) -> Run:
    return get_object_or_404(visible(listed_runs(), request.user), pk=pk)
