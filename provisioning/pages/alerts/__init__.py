"""The alerts that the overview lists under "Needs attention"."""

from dataclasses import replace
from itertools import islice

from controlplane.accounts.models import User
from provisioning.pages.alerts import access, approvals, certificates, etcd, nodes, schedules
from provisioning.pages.alerts.base import MAX_PER_SOURCE, Alert

SOURCES = (
    access.host_keys,
    etcd.health,
    etcd.space,
    etcd.unfinished_migrations,
    certificates.of_clusters,
    certificates.on_hosts,
    schedules.problems,
    approvals.waiting_plans,
    nodes.drift,
    nodes.wrong_state,
    nodes.not_ready,
    nodes.unknown_readiness,
    nodes.unreachable,
    access.empty_credentials,
    access.unfinished_rotations,
    access.failed_syncs,
    schedules.undecided,
    etcd.redundancy,
)


def alerts_for(user: User) -> list[Alert]:
    """Return a user's alerts, most severe first. An alert keeps its button only if the user may use it."""
    found = [alert for source in SOURCES for alert in islice(source(user), MAX_PER_SOURCE)]
    shown = [one if one.fix and one.fix.is_open_to(user) else replace(one, fix=None) for one in found]
    return sorted(shown, key=lambda alert: alert.tone != "bad")
