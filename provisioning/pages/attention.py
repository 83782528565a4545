"""What needs a person, each with the way to its fix."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, F, Min, Q
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts.access import visible
from controlplane.templatetags.pages import SOON
from nodes.hardware.models import Stack
from nodes.models import Cluster, Credential, JumpHost, Layout, Mode, Node, NodeRole, NodeState
from provisioning.approvals import rules as approvals
from provisioning.engine.models import Run, RunState
from provisioning.pages.offers import layout_of
from provisioning.remote import pki
from provisioning.watch.models import Certificate, Drift, Schedule
from provisioning.workflows import WORKFLOWS

SHOWN = 10  # of each kind
PLANS_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Matter:
    tone: str
    what: str
    subject: str
    text: str
    fix: str
    url: str


def matters_for(user: Any) -> list[Matter]:
    kinds = (
        _host_keys,
        _clusters,
        _certificates_on_hosts,
        _schedules,
        _approvals,
        _drift,
        _wrong_state,
        _not_ready,
        _credentials,
        _stacks,
    )
    found = [matter for kind in kinds for matter in islice(kind(user), SHOWN)]
    return sorted(found, key=lambda matter: matter.tone != "bad")


def _start(workflow: str, **query: str) -> str:
    return f"{reverse('run-new')}?{urlencode({'workflow': workflow, **query})}"


def _host_keys(user: Any) -> Iterator[Matter]:
    for model, route in ((Node, "node:show"), (JumpHost, "jump-host:show")):
        for name in visible(model.objects.exclude(offered_host_key=""), user).values_list("name", flat=True)[
            :SHOWN
        ]:
            text = "showed a new host key, which was refused."
            yield Matter("bad", "Host key", name, text, "Check the key", reverse(route, args=[name]))


def _clusters(user: Any) -> Iterator[Matter]:
    clusters = visible(Cluster.objects.exclude(endpoint=""), user).select_related("etcd").order_by("name")
    for cluster in clusters.prefetch_related("etcd_members"):
        yield from _quorum(cluster)
        yield from _certificates(cluster)


def _quorum(cluster: Cluster) -> Iterator[Matter]:
    quorum = cluster.etcd.quorum if hasattr(cluster, "etcd") else None
    if not quorum or not quorum.voters or quorum.failures_tolerated:
        return
    state = "is one failure from losing its quorum" if quorum.holds else "has lost its quorum"
    text = f"{state}: {quorum.healthy} of {quorum.voters} voters are healthy."
    is_sound, url = quorum.healthy == quorum.voters, reverse("cluster:show", args=[cluster.name])
    fix = "Add a member" if is_sound else "Replace a member" if quorum.holds else "Restore"
    yield Matter("warn" if is_sound else "bad", "etcd", cluster.name, text, fix, url)


def _certificates(cluster: Cluster) -> Iterator[Matter]:
    """Those that are known without a check."""
    page = "See the cluster", reverse("cluster:show", args=[cluster.name])
    renew = page if cluster.is_k3s else ("Renew", _start("renew-certs", cluster=cluster.name))
    certificates = [
        ("CA", pki.expiry(cluster.ca_certificate), page),
        ("admin certificate for Nodeyard's own access", pki.expiry(cluster.admin_certificate), renew),
    ]
    for member in cluster.etcd_members.all():
        fix = renew if member.is_ours or layout_of(cluster) == Layout.STACKED else page
        certificates.append((f"certificate for the etcd member {member}", member.certificate_expires_at, fix))
    for name, end, fix in certificates:
        if end and end - timezone.now() < SOON:
            yield _expiring(cluster.name, f"needs a new {name}: it", end, *fix)


def _expiring(subject: str, text: str, end: datetime, fix: str, url: str) -> Matter:
    tone, verb = ("bad", "expired") if end <= timezone.now() else ("warn", "expires")
    return Matter(tone, "Certificate", subject, f"{text} {verb} on {end:%F}.", fix, url)


def _certificates_on_hosts(user: Any) -> Iterator[Matter]:
    due = visible(Certificate.objects.filter(due_at__lte=timezone.now()), user).exclude(node=None)
    by_node = due.values("node__name").annotate(count=Count("id"), end=Min("expires_at")).order_by("end")
    for found in by_node[:SHOWN]:
        name, count = found["node__name"], found["count"]
        text = "has a certificate that" if count == 1 else f"has {count} certificates to renew; the first"
        url = reverse("node:show", args=[name]) + "#certificates"
        yield _expiring(name, text, found["end"], "See which", url)


def _schedules(user: Any) -> Iterator[Matter]:
    schedules = visible(Schedule.objects.select_related("last_run"), user).annotate(name=F("cluster__name"))
    for one in schedules.order_by("name", "workflow"):
        if problem := one.problem:
            text = f"has trouble with its scheduled `{one.workflow}`. {problem[:300]}"
            if one.last_run and one.last_run.state == RunState.FAILED:
                yield Matter(
                    "bad", "Schedule", one.name, text, "See why", reverse("run", args=[one.last_run_id])
                )
            else:
                yield Matter(
                    "warn", "Schedule", one.name, text, "Run it", _start(one.workflow, cluster=one.name)
                )


def _approvals(user: Any) -> Iterator[Matter]:
    if not Cluster.objects.filter(requires_approval=True).exists():
        return
    destructive = Q(workflow__in=[name for name, one in WORKFLOWS.items() if one.destructive])
    plans = Run.objects.filter(
        destructive | Q(rollback_of__isnull=False),
        Q(cluster__requires_approval=True) | Q(cluster=None),
        plan=True,
        parent=None,
        state=RunState.SUCCEEDED,
        changed=True,
        applications=None,
        finished_at__gt=timezone.now() - PLANS_WAIT,
    )
    for plan in visible(plans, user).order_by("-id")[:SHOWN]:
        if standing := approvals.standing(plan):
            state = f"was approved by {standing.by}" if standing.by else "waits for a second person"
            subject = f"{plan.activity} {plan.subject}"
            text = f"was planned by {plan.requested_by}, and {state}."
            fix = "Start it" if standing.by else "Read the plan"
            yield Matter("warn", "Approval", subject, text, fix, reverse("run", args=[plan.pk]))


def _members(user: Any) -> Any:
    """Not those that a run is at work on."""
    nodes = Node.objects.exclude(cluster=None).exclude(role=NodeRole.ETCD).exclude(runs__locks__isnull=False)
    return visible(nodes, user).only("name", "mode", "state", "role").order_by("name")


def _drift(user: Any) -> Iterator[Matter]:
    found = visible(Drift.objects.filter(accepted=False), user).values_list("cluster__name", "node__name")
    counted = found.annotate(Count("id"), Min("title")).order_by("cluster__name", "node__name")
    for cluster, node, count, title in counted[:SHOWN]:
        page = reverse("node:show", args=[node]) if node else reverse("cluster:show", args=[cluster])
        text = f"has drifted. {title}{f', and {count - 1} more' if count > 1 else ''}."
        yield Matter("warn", "Drift", node or cluster, text, "Repair or accept", f"{page}#drift")


def _wrong_state(user: Any) -> Iterator[Matter]:
    """As any other run has seen it since the last check."""
    for node in _members(user).filter(drift=None).exclude(state__in=[F("mode"), NodeState.UNKNOWN])[:SHOWN]:
        workflow = (
            "join" if node.state == NodeState.BARE else "revert" if node.mode == Mode.PLAIN else "convert"
        )
        url = _start(workflow, nodes=node.name, **{"params.mode": node.mode, "params.role": node.role})
        text = f"should be {node.mode}, but was {node.state} when last seen."
        yield Matter("warn", "Drift", node.name, text, workflow.capitalize(), url)


def _not_ready(user: Any) -> Iterator[Matter]:
    for node in _members(user).filter(ready=False)[:SHOWN]:
        text = "was not Ready when last seen."
        yield Matter("warn", "Not ready", node.name, text, "Probe", _start("probe", nodes=node.name))


def _credentials(user: Any) -> Iterator[Matter]:
    for one in visible(Credential.objects.filter(public_key=""), user).order_by("name"):
        if not one.password:
            url = reverse("credential:edit", args=[one.name])
            yield Matter("warn", "Credential", one.name, "has no key or password yet.", "Give it one", url)


def _stacks(user: Any) -> Iterator[Matter]:
    for stack in visible(Stack.objects.exclude(problem=""), user).only("name", "problem")[:SHOWN]:
        text = f"could not be synced. {stack.problem[:200]}"
        yield Matter("warn", "Stack", stack.name, text, "See why", reverse("stack:show", args=[stack.name]))
