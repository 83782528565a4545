"""What needs a person, each with the way to its fix."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any
from urllib.parse import urlencode

from django.db.models import F, Q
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
    kinds = (_host_keys, _clusters, _approvals, _drift, _not_ready, _credentials, _stacks)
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
    by_kubeadm = "Run `kubeadm certs renew all` on its control planes."
    page, named = reverse("cluster:show", args=[cluster.name]), {"cluster": cluster.name}
    certificates = [
        ("CA", pki.expiry(cluster.ca_certificate), "", "See the cluster", page),
        (
            "admin certificate",
            pki.expiry(cluster.admin_certificate),
            by_kubeadm,
            "Then adopt",
            _start("adopt", **named),
        ),
    ]
    for member in cluster.etcd_members.all():
        if layout_of(cluster) == Layout.STACKED:
            fix = by_kubeadm, "Then check etcd", _start("etcd-health", **named)
        else:
            fix = (
                "",
                "Replace the member",
                _start("etcd-replace", **named, **{"params.member": member.member_id}),
            )
        certificates.append(
            (f"certificate for the etcd member {member}", member.certificate_expires_at, *fix)
        )
    for name, end, how, label, url in certificates:
        if end and end - timezone.now() < SOON:
            tone, verb = ("bad", "expired") if end <= timezone.now() else ("warn", "expires")
            text = f"needs a new {name}: it {verb} on {end:%F}. {how}"
            yield Matter(tone, "Certificate", cluster.name, text, label, url)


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
            subject, text = (
                f"{plan.activity} {plan.subject}",
                f"was planned by {plan.requested_by}, and {state}.",
            )
            fix = "Start it" if standing.by else "Read the plan"
            yield Matter("warn", "Approval", subject, text, fix, reverse("run", args=[plan.pk]))


def _members(user: Any) -> Any:
    """Not those that a run is at work on."""
    nodes = Node.objects.exclude(cluster=None).exclude(role=NodeRole.ETCD).exclude(runs__locks__isnull=False)
    return visible(nodes, user).only("name", "mode", "state", "role").order_by("name")


def _drift(user: Any) -> Iterator[Matter]:
    for node in _members(user).exclude(state=F("mode")).exclude(state=NodeState.UNKNOWN)[:SHOWN]:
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
