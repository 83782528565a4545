"""How long to go on trying after a transient error."""

import random
from datetime import timedelta

from django.utils import timezone

from provisioning.engine.models import RunStep

QUICK_RETRIES = 2
PATIENCE = timedelta(minutes=10)
LONGEST_DELAY = 15


def next_delay(step: RunStep, *, has_changed: bool) -> float | None:
    """Seconds until the next attempt, or None to give up.

    Before its first change a run gives up quickly: the cause is most likely a typing mistake, and
    failing costs nothing. After that it outlasts a reboot or the restart of an API server.
    """
    if has_changed:
        if step.failing_since and timezone.now() - step.failing_since > PATIENCE:
            return None
    elif step.retries >= QUICK_RETRIES:
        return None
    return min(2 ** min(step.retries, 8), LONGEST_DELAY) * random.uniform(0.5, 1)


def offline_delay(attempts: int) -> float:
    """Seconds until a deferred node is tried again. It may be away for days."""
    return min(5 * attempts, 300)
