"""One reason why a node does not work."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from provisioning.remote.facts import printable
from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context

NEVER = math.inf


@dataclass(frozen=True)
class Cause:
    kind: str  # stored in the digest of accepted drift, so it stays the same in every release
    sentence: str
    remedy: str
    evidence: str = ""  # lines from the host or the cluster
    patience: float = NEVER  # for how many seconds a run waits for the cause to pass by itself


# Looks for one cause, given the node's Node, or None if it has none.
Finder = Callable[[Context, Object | None], Cause | None]


def quoted(words: str) -> str:
    """Return a program's words on one line, without their log prefix, for use inside a sentence."""
    line = re.sub(
        r'^([EFW]\d{4} [^\]]*\] |time="[^"]*" level=\w+ msg=)', "", " ".join(printable(words).split())
    )
    return line[:500].rstrip(".")


def last_error(log: str) -> str:
    """Return the last error in a program's log, or else its last line. systemd's own lines do not count."""
    own = [line for line in log.splitlines() if line.strip() and not re.search(r"\w\.service\b", line)]
    errors = [line for line in own if re.match(r"[EF]\d{4} |\w+: |.*level=(error|fatal)", line)]
    return quoted((errors or own or [""])[-1])
