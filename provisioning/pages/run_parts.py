"""Renders a run's page in parts, so that a poll returns only the changed parts and new log output.

With each poll, the browser sends a digest of each part, the ID of its newest attempt, and the log's cursor.
The elements of steps and logs are never replaced, so they keep their open state, their scroll position and
any selected text.
"""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast
from urllib.parse import urlencode

from django.db.models import Count, Min, Q, QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor
from controlplane.pages.lists import page_of
from provisioning.api.run_serializers import distinct_warnings
from provisioning.engine.children import runs_with_steps
from provisioning.engine.models import Attempt, Run, RunState, RunStep, StepState
from provisioning.engine.step import Done, Needed
from provisioning.monitoring import health
from provisioning.pages import diffs, step_grid
from provisioning.pages.forms import name_to_type
from provisioning.pages.queries import hosts_of
from provisioning.pages.step_grid import state_shown
from provisioning.pages.time_bars import TimeBar
from provisioning.runs import access, ended_runs, plan_summary, run_log, windows
from provisioning.runs import approval_rules as approvals
from provisioning.steps.node.trial_pod import StartTestPod

ACTIVE = (StepState.RUNNING, StepState.WAITING)
MAX_GROUPS = 20
DEFAULT_WAIT = timedelta(days=1)  # the suggested time to wait for nodes that the plan found offline


@dataclass(frozen=True)
class Part:
    id: str
    html: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.id} {self.html}".encode(errors="replace")).hexdigest()[:8]


@dataclass(frozen=True)
class AttemptView:
    row: Attempt
    text: str  # the log output that the browser does not have yet
    is_new: bool


@dataclass(frozen=True)
class StepView:
    row: RunStep
    is_open: bool
    is_report: bool
    head: Part
    body: Part
    attempts: list[AttemptView]


class RunPage:
    def __init__(self, request: HttpRequest, run: Run, after: str = "", newest_attempt: int = 0) -> None:
        self.request, self.run, self.known_attempt = request, run, newest_attempt
        self.time_bar = TimeBar(run)
        self.may_steer = access.may_control(Actor.of(request), run)
        self.approval = approvals.approval_status(run)
        self.next_actions = self._next_actions()
        # Read the run, then its log, then its steps. In this order, the log of a finished run is complete,
        # and the attempt of every log chunk is loaded.
        self.log = run_log.LogPage([], "", False) if run.is_batch else run_log.read(run, after)
        rows = list(run.steps.defer("outputs").prefetch_related("attempts"))
        self.texts: dict[int, str] = defaultdict(str)
        for chunk in self.log.chunks:
            self.texts[chunk.attempt_id] += chunk.text
        self.steps = [self._step(row) for row in rows]
        context = self._run_context(rows) | (self._batch_context() if run.is_batch else {})
        context |= self._plan_context()
        checked = (run.node or run.cluster) if run.only_reads and run.is_finished else None
        context["has_drift"] = checked and checked.drift.filter(accepted=False).exists()
        names = (
            "title",
            "actions",
            "plan",
            "summary",
            "notices",
            "ending",
            "batch" if run.is_batch else "idle",
        )
        self.parts = {name: self._part(f"run-{name}", name, context) for name in names}

    @property
    def all_parts(self) -> list[Part]:
        return [*self.parts.values(), *(part for step in self.steps for part in (step.head, step.body))]

    @property
    def poll_url(self) -> str:
        """The URL to poll for updates, or an empty string if no more updates are expected."""
        awaits_user = self.approval and self.approval.state in ("needed", "given")
        if self.run.is_finished and not (self.log.has_more or awaits_user):
            return ""
        query = {
            "after": self.log.cursor,
            "attempt": max((one.row.pk for step in self.steps for one in step.attempts), default=0),
            "seen": ".".join(part.digest for part in self.all_parts),
            "page": self.request.GET.get("page", 1),
        }
        return f"{reverse('run-updates', args=[self.run.pk])}?{urlencode(query)}"

    def _part(self, element: str, template: str, context: dict[str, Any]) -> Part:
        shared = {
            "run": self.run,
            "user": self.request.user,
            "may_steer": self.may_steer,
            **self.next_actions,
        }
        return Part(element, render_to_string(f"runs/live/{template}.html", shared | context))

    def _step(self, row: RunStep) -> StepView:
        attempts = list(row.attempts.all())
        # A report describes what the step found, such as the etcd quorum or drift, instead of a change.
        is_report = bool(row.diff) and (row.verdict == Done.name or self.run.only_reads)
        has_details = (
            bool(row.diff or row.warning) and not _is_idle(row) if self.run.plan else row.state in ACTIVE
        )
        is_open = row.state == StepState.FAILED or is_report or has_details
        context = {
            "step": row,
            "is_open": is_open,
            "is_report": is_report,
            "is_idle": self.run.plan and _is_idle(row),
            "is_destructive": any(change["destructive"] for change in row.changes or ()),
            "attempts": attempts,
            "spans": self.time_bar.spans(attempts),
            "last": attempts[-1] if attempts else None,
            "problems": [problem for problem in self.run.problems if problem["step"] == row.name],
            "diff": list(diffs.lines(row.diff)),
        }
        return StepView(
            row,
            is_open,
            is_report,
            self._part(f"step-{row.pk}-head", "step_head", context),
            self._part(f"step-{row.pk}-body", "step_body", context),
            [AttemptView(one, self.texts[one.pk], one.pk > self.known_attempt) for one in attempts],
        )

    def _run_context(self, rows: list[RunStep]) -> dict[str, Any]:
        run, members = self.run, runs_with_steps(self.run)
        steps = RunStep.objects.filter(run__in=members)
        final = steps.filter(verdict=Needed.name, irreversible=True).values("title").annotate(at=Min("id"))
        return {
            "hosts": [] if run.node_id else hosts_of(run),
            "waiting_for": health.waiting_for(run),
            "warnings": distinct_warnings(run),
            "failed_steps": [row for row in rows if row.state == StepState.FAILED],
            "own_problems": [p for p in run.problems if p["step"] not in {row.name for row in rows}],
            "total": len(rows),
            "done": sum(row.state == StepState.SUCCEEDED for row in rows),
            "idle_steps": sum(map(_is_idle, rows)) if run.plan else 0,
            "irreversible": [step["title"] for step in final.order_by("at")] if run.plan else [],
            "sees_parent": visible(Run.objects.filter(pk=run.parent_id or 0), self.request.user).exists(),
            "later_runs": [*run.applications.order_by("id"), *run.rollbacks.order_by("id")],
            "parts": list(run.parts.order_by("id")),
            "approval": self.approval,
            "name_to_type": name_to_type(run) if self.next_actions["can_start"] else "",
        }

    def _next_actions(self) -> dict[str, bool]:
        run, may_steer = self.run, self.may_steer
        is_whole_plan = run.plan and run.state == RunState.SUCCEEDED and not (run.parent_id or run.part_of_id)
        return {
            "can_start": is_whole_plan and not plan_summary.lacks_digests(run),
            "can_resume": may_steer and ended_runs.can_resume(run),
            "can_roll_back": may_steer and run.changed and ended_runs.can_roll_back(run),
            "awaits_window": windows.is_waiting(run),
            "needs_new_plan": ended_runs.has_outdated_plan(run),
        }

    def _plan_context(self) -> dict[str, Any]:
        summary = plan_summary.summarize(self.run)
        if summary is None:
            return {"is_only_text": self.run.plan and self.run.state == RunState.SUCCEEDED}
        return {
            "summary": summary,
            "groups": [(group, _diffs_of(group.runs[0])) for group in summary.groups[:MAX_GROUPS]],
            "more_groups": len(summary.groups[MAX_GROUPS:]),
            "wait_until": (timezone.now() + DEFAULT_WAIT).replace(minute=0),
        }

    def _batch_context(self) -> dict[str, Any]:
        counted = (
            self.run.children.order_by("state").values_list("state", "passed_over").annotate(Count("id"))
        )
        states: Counter[str] = Counter()
        for state, passed_over, count in counted:
            states[state_shown(self.run.plan, state, passed_over)] += count
        page = page_of(self.request, runs_with_steps(self.run))
        children = cast(QuerySet[Run], page.object_list).annotate(
            total=Count("steps"), done=Count("steps", filter=Q(steps__state=StepState.SUCCEEDED))
        )
        return {
            "page": page,
            "grid": step_grid.of(list(children)),
            "states": dict(states),
            "total": sum(states.values()),
            "done": states.get(RunState.SUCCEEDED, 0),
        }


def _is_idle(row: RunStep) -> bool:
    """Return whether a step of a plan would change nothing, and has no report or warning."""
    starts_pod = row.name.partition(".")[0] == StartTestPod.name  # no lasting change, but worth knowing
    only_waits = row.verdict == Needed.name and row.changes == [] and not starts_pod
    return (
        row.state == StepState.SUCCEEDED
        and not row.warning
        and (not row.diff or (only_waits and not row.irreversible))
    )


def _diffs_of(run_id: int) -> list[tuple[str, list[tuple[str, str]]]]:
    rows = RunStep.objects.filter(run=run_id).defer("outputs")
    return [(row.title, list(diffs.lines(row.diff))) for row in rows if row.diff and not _is_idle(row)]
