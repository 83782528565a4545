"""Listing, watching and steering runs."""

from collections.abc import Callable
from functools import partial

import django_filters as filters
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.errors import Refusal
from controlplane.pages.errors import needs
from controlplane.pages.lists import listing
from provisioning import actions
from provisioning.engine.models import Run, RunState
from provisioning.pages.queries import listed_runs, on_node
from provisioning.pages.run_parts import RunPage
from provisioning.workflows import WORKFLOWS

# An action that returns a run has made a new one to look at.
STEERING: dict[str, Callable[..., Run | None]] = {
    "cancel": actions.cancel,
    "pause": actions.pause,
    "resume": actions.resume,
    "rollback": partial(actions.rollback, plan=True),
}


class RunFilters(filters.FilterSet):
    node = filters.CharFilter(label="Node", method=lambda runs, _, name: on_node(runs, name))
    cluster = filters.CharFilter("cluster__name", label="Cluster")
    workflow = filters.ChoiceFilter(
        label="Workflow", choices=lambda: [(name, name) for name in sorted(WORKFLOWS)], empty_label="Any"
    )
    state = filters.ChoiceFilter(label="State", choices=RunState.choices, empty_label="Any")
    plan = filters.ChoiceFilter(label="Kind", choices=[(0, "Runs"), (1, "Plans")], empty_label="Any")


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    # A batch stands for its children, unless one node's runs are wanted.
    runs = listed_runs() if request.GET.get("node") else listed_runs().filter(parent=None)
    context = listing(request, RunFilters, runs)
    is_live = not all(run.is_finished for run in context["page"])
    return render(request, "runs/list.html", context | {"is_live": is_live})


@never_cache
@require_safe
def show(request: HttpRequest, pk: str) -> HttpResponse:
    run = get_object_or_404(listed_runs(), pk=pk)
    return render(request, "runs/run.html", {"run": run, "live": RunPage(request, run)})


@never_cache
@require_safe
def updates(request: HttpRequest, pk: str) -> HttpResponse:
    run, query = get_object_or_404(listed_runs(), pk=pk), request.GET
    try:
        live = RunPage(request, run, query.get("after", ""), int(query.get("attempt", 0)))
    except (Refusal, ValueError):
        raise BadRequest from None
    seen = query.get("seen", "").split(".")
    changed = [part for part in live.all_parts if part.digest not in seen]
    return render(request, "runs/live/updates.html", {"live": live, "changed": changed})


@require_POST
@needs(Role.OPERATOR)
def steer(request: HttpRequest, pk: str, verb: str) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    try:
        run = STEERING[verb](run, actor=Actor.of(request)) or run
    except Refusal as refusal:
        messages.error(request, str(refusal))
    return redirect("run", run.pk)
