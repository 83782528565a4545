"""A run's page in parts, so that a poll sends only the parts that changed and the log that is new.

The browser says what it has: a digest of each part, its newest attempt, and the log's cursor. Steps and logs
are never replaced, so they keep their open state, their scroll position and any selected text.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Min, Q
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse

from controlplane.accounts.access import has_role_on
from controlplane.accounts.models import Role, User
from controlplane.pages.lists import page_of
from provisioning import health, run_log
from provisioning.actions import STOPPED
from provisioning.approvals import rules as approvals
from provisioning.engine.models import Attempt, Run, RunState, RunStep, StepState
from provisioning.engine.step import Done, Needed
from provisioning.pages import diffs, step_grid
from provisioning.pages.forms import name_to_type
from provisioning.pages.queries import family, hosts_of
from provisioning.pages.time_bars import TimeBar

ACTIVE = (StepState.RUNNING, StepState.WAITING)
MAX_WARNINGS = 20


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
    text: str  # the part of its log that the browser lacks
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
        assert isinstance(request.user, User)
        self.may_steer = has_role_on(request.user, Role.OPERATOR, run)
        self.ways_on = self._ways_on()
        # In this order: a run that had ended has all of its log, and every chunk has its attempt.
        self.log = run_log.LogPage([], "", False) if run.is_batch else run_log.read(run, after)
        rows = list(run.steps.defer("outputs").prefetch_related("attempts"))
        self.texts: dict[int, str] = defaultdict(str)
        for chunk in self.log.chunks:
            self.texts[chunk.attempt_id] += chunk.text
        self.steps = [self._step(row) for row in rows]
        context = self._about(rows) | (self._about_batch() if run.is_batch else {})
        names = ("title", "actions", "summary", "notices", "ending", *(["batch"] if run.is_batch else []))
        self.parts = {name: self._part(f"run-{name}", name, context) for name in names}

    @property
    def all_parts(self) -> list[Part]:
        return [*self.parts.values(), *(part for step in self.steps for part in (step.head, step.body))]

    @property
    def poll_url(self) -> str:
        """Empty once there is nothing more to come."""
        if self.run.is_finished and not self.log.has_more:
            return ""
        query = {
            "after": self.log.cursor,
            "attempt": max((one.row.pk for step in self.steps for one in step.attempts), default=0),
            "seen": ".".join(part.digest for part in self.all_parts),
            "page": self.request.GET.get("page", 1),
        }
        return f"{reverse('run-updates', args=[self.run.pk])}?{urlencode(query)}"

    def _part(self, element: str, template: str, context: dict[str, Any]) -> Part:
        shared = {"run": self.run, "user": self.request.user, "may_steer": self.may_steer, **self.ways_on}
        return Part(element, render_to_string(f"runs/live/{template}.html", shared | context))

    def _step(self, row: RunStep) -> StepView:
        attempts = list(row.attempts.all())
        # Of what it found, such as the quorum or drift.
        is_report = bool(row.diff) and (row.verdict == Done.name or self.run.only_reads)
        has_news = bool(row.diff or row.warning) if self.run.plan else row.state in ACTIVE
        is_open = row.state == StepState.FAILED or is_report or has_news
        context = {
            "step": row,
            "is_open": is_open,
            "is_report": is_report,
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

    def _about(self, rows: list[RunStep]) -> dict[str, Any]:
        run, members = self.run, family(self.run)
        steps = RunStep.objects.filter(run__in=members)
        needed = steps.filter(verdict=Needed.name).values("title", "irreversible")
        warnings = steps.exclude(warning="").order_by("warning").values_list("warning", flat=True).distinct()
        changes = list(needed.annotate(nodes=Count("id"), at=Min("id")).order_by("at")) if run.plan else []
        return {
            "hosts": [] if run.node_id else hosts_of(run),
            "waiting_for": health.waiting_for(run),
            "warnings": [*run.notes, *warnings[:MAX_WARNINGS]],
            "failed_steps": [row for row in rows if row.state == StepState.FAILED],
            "own_problems": [p for p in run.problems if p["step"] not in {row.name for row in rows}],
            "total": len(rows),
            "done": sum(row.state == StepState.SUCCEEDED for row in rows),
            "changes": changes,
            "irreversible": [change["title"] for change in changes if change["irreversible"]],
            "followers": [*run.applications.order_by("id"), *run.rollbacks.order_by("id")],
            "approval": approvals.standing(run),
            "name_to_type": name_to_type(run) if self.ways_on["can_start"] else "",
        }

    def _ways_on(self) -> dict[str, bool]:
        run = self.run
        return {
            "can_start": run.plan and run.state == RunState.SUCCEEDED and not run.parent_id,
            "can_resume": run.is_finished and not run.plan and family(run).filter(state__in=STOPPED).exists(),
            "can_roll_back": run.is_finished and run.changed and run.applies and not run.rollback_of_id,
        }

    def _about_batch(self) -> dict[str, Any]:
        children = family(self.run).annotate(
            total=Count("steps"), done=Count("steps", filter=Q(steps__state=StepState.SUCCEEDED))
        )
        states = dict(self.run.children.order_by("state").values_list("state").annotate(Count("id")))
        page = page_of(self.request, children)
        return {
            "page": page,
            "grid": step_grid.of(list(page)),
            "states": states,
            "total": sum(states.values()),
            "done": states.get(RunState.SUCCEEDED, 0),
        }
