"""Where each attempt lies in its run's time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from provisioning.engine.models import Attempt, Run

NARROWEST = 0.8


@dataclass(frozen=True)
class Span:
    """In hundredths of the bar."""

    start: float
    width: float
    has_failed: bool


class TimeBar:
    def __init__(self, run: Run) -> None:
        self._now = run.finished_at or timezone.now()
        self._zero = run.started_at or self._now
        seconds = max((self._now - self._zero).total_seconds(), 0.001)
        # While it runs, the scale doubles now and then, so that a poll seldom has to send the old bars again.
        self._seconds = seconds if run.is_finished else 2 ** math.ceil(math.log2(max(seconds, 30)))

    def spans(self, attempts: Sequence[Attempt]) -> list[Span]:
        ends = (
            (one, self._place(one.started_at), self._place(one.finished_at or self._now)) for one in attempts
        )
        return [
            Span(min(start, 100 - NARROWEST), round(max(end - start, NARROWEST), 1), bool(one.error))
            for one, start, end in ends
        ]

    def _place(self, time: datetime) -> float:
        return round(min(max((time - self._zero).total_seconds() / self._seconds, 0), 1) * 100, 1)
