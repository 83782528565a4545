"""The first page: what is running, what failed, and for a new installation the way to its first join."""

from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

from django.db.models import Count, Min, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from nodes.models import JOINED, Cluster, Credential, Node, NodeRole, NodeState
from provisioning.engine.models import UNFINISHED, Run, RunState
from provisioning.pages.alerts import alerts_for
from provisioning.pages.queries import listed_runs, outermost, without_routine

SHOWN = 10
RECENTLY = timedelta(days=7)


@dataclass(frozen=True)
class Stage:
    title: str
    about: str
    url: str
    done: bool


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    user = Actor.of(request).user
    assert user
    runs = outermost(visible(listed_runs(), user), user)
    stages = _way_to_first_join() if user.has_role(Role.VIEWER) else []
    failed = runs.filter(state=RunState.FAILED, plan=False, finished_at__gt=timezone.now() - RECENTLY)
    context = {
        "stages": stages,
        "next_stage": next((stage for stage in stages if not stage.done), None),
        "counts": visible(Node.objects.all(), user).aggregate(
            nodes=Count("id"),
            is_ready=Count("id", filter=Q(ready=True)),
            oldest_ready_at=Min("ready_at", filter=Q(ready=True)),
            unknown=Count("id", filter=~Q(ready_error="")),
            edge=Count("id", filter=Q(state=NodeState.EDGE)),
        ),
        "clusters": visible(Cluster.objects.all(), user).count(),
        "alerts": alerts_for(user),
        "running": runs.filter(state__in=UNFINISHED)[:SHOWN],
        "failed": failed[:SHOWN],
        "succeeded": without_routine(runs).filter(state=RunState.SUCCEEDED, plan=False)[:SHOWN],
    }
    return render(request, "overview.html", context)


def _way_to_first_join() -> list[Stage]:
    if Run.objects.filter(workflow__in=("join", "provision"), plan=False, state=RunState.SUCCEEDED).exists():
        return []
    names = Node.objects.order_by("id").values_list("name", flat=True)
    entry = names.filter(role=NodeRole.CONTROL_PLANE).first()
    spare = names.filter(role=NodeRole.WORKER).exclude(state__in=JOINED).first()
    return [
        Stage(
            "Add a credential",
            "An SSH account on your hosts: root, or one with sudo.",
            _url("credential:add", guide="1"),
            Credential.objects.exists(),
        ),
        Stage(
            "Add a control-plane node",
            "Any one of an existing kubeadm cluster. Only SSH needs to be open.",
            _url("node:add", role=NodeRole.CONTROL_PLANE, guide="1"),
            entry is not None,
        ),
        Stage(
            "Adopt its cluster",
            "Discovers the version, endpoint, nodes and etcd members. Changes nothing on any host.",
            _url("run-new", workflow="adopt", nodes=entry or ""),
            Cluster.objects.exclude(endpoint="").exists(),
        ),
        Stage(
            "Add a host",
            "The machine that is to become a worker.",
            _url("node:add", guide="1"),
            spare is not None,
        ),
        Stage(
            "Join it",
            "Read the plan, start it, and watch each step until the node is Ready.",
            _url("run-new", workflow="join", nodes=spare or ""),
            done=False,
        ),
    ]


def _url(route: str, **query: str) -> str:
    return f"{reverse(route)}?{urlencode(query)}"
