"""Findings: the problems of an etcd cluster. A finding is kept until its source has been read again."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.utils import timezone

from nodes.models import Layout, NodeRole
from provisioning.remote.etcd import NO_SPACE
from provisioning.steps.etcd.health import external_client_urls
from provisioning.steps.etcd.topology import Topology

HEALTH = "health"  # replaced even after a failed read, because its findings report unknown health too
Findings = dict[str, list[str] | None]  # by source; None for a source that could not be read


def of_health(member: object, healthy: bool | None, error: str) -> list[str]:
    if healthy is None:
        return [f"The health of the etcd member {member} is unknown. {error}"]
    if healthy:
        return []
    return [f"The etcd member {member} is not healthy. {error} Fix the member, or run `etcd-replace`."]


def of_topology(found: Topology) -> Findings:
    now = found.health
    knows_configuration = found.stored is not None and not found.unread_api_servers
    findings: Findings = {
        "kubeadm-config": [str(one) for one in found.disagreements()] if knows_configuration else None,
        HEALTH: [
            text
            for member in now.members
            for text in of_health(member, now.health_of(member), now.error_of(member))
        ],
        "layout": list(_without_control_plane(found)),
    }
    member_urls = {url for member in now.voters for url in external_client_urls(member)}
    for node, endpoints in found.api_servers.items():
        text = (
            f"The API server on {node} uses the etcd endpoints {', '.join(endpoints)}, but the etcd members "
            f"are at {', '.join(sorted(member_urls))}. Update its --etcd-servers flag to match."
        )
        differs = bool(member_urls & set(endpoints)) and member_urls != set(endpoints)
        findings[f"api-server {node.pk}"] = None if node in found.unread_api_servers else [text] * differs
    for member in now.members:
        key = member.member_id
        findings[f"alarms {key}"] = findings[f"setup {key}"] = None
        if status := now.statuses.get(key):
            alarms = ", ".join(status.alarms)
            fix = "Run `etcd-defrag`." if alarms == NO_SPACE else "Replace the member with `etcd-replace`."
            text = f"The etcd member {member} has raised {alarms}. {fix}"
            findings[f"alarms {key}"] = [text] if alarms else []
        if setup := found.setups.get(key):
            text = (
                f"Running `kubeadm reset` by hand on {found.hosts[key]} would delete files of the etcd "
                f"member {member}: {', '.join(setup.at_risk)}. Reset that host only through Nodeyard."
            )
            findings[f"setup {key}"] = [text] if found.layout != Layout.STACKED and setup.at_risk else []
    return findings


def _without_control_plane(found: Topology) -> Iterator[str]:
    for member in found.health.members if found.layout == Layout.STACKED else ():
        host = found.hosts.get(member.member_id)
        if not (host and host.role == NodeRole.CONTROL_PLANE):
            yield (
                f"The stacked etcd member {member} is not on a control-plane node. "
                "Remove the member with `etcd-remove`."
            )


def texts(findings: Findings) -> list[str]:
    return [text for of_source in findings.values() for text in of_source or ()]


def to_store(findings: Findings, before: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the findings to store. A source that could not be read keeps its earlier findings and times."""
    now = timezone.now().isoformat()
    unread = {source for source, found in findings.items() if found is None}
    fresh = [
        {"source": source, "text": text, "seen_at": now}
        for source, found in findings.items()
        for text in found or ()
    ]
    return fresh + [one for one in before if one["source"] in unread]
