"""Storing the observed state of etcd in the inventory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from django.utils import timezone

from controlplane import storable
from controlplane.audit.events import record
from nodes.models import Cluster, EtcdCluster, EtcdMember, Node
from provisioning.engine.step import Done, Verdict
from provisioning.errors import Failure
from provisioning.remote.etcd import Member
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.etcd import findings, health, topology
from provisioning.steps.etcd.topology import Topology


class RecordEtcd(RecordingStep[Topology | Failure | None]):
    """Reads etcd and stores its state. Unless `required` is set, a failed read is only a warning."""

    name = "etcd-health"
    title = "Read etcd's members and health"
    makes_changes = False
    repeats_on_resume = True

    def __init__(self, *, required: bool = False, always_runs: bool = False) -> None:
        self.required, self.always_runs = required, always_runs

    def read(self, ctx: Context) -> Topology | Failure | None:
        if ctx.cluster.is_k3s:
            return None  # k3s manages its own datastore
        if ctx.planning and not self.required and ctx.needed_in_plan:
            return None  # the plan would show the current state as if it were the result of the run
        try:
            ctx.forget_facts()
            return topology.survey(ctx, health.read(ctx.etcd))
        except Failure as problem:
            return problem

    def record(self, ctx: Context, found: Topology | Failure | None) -> None:
        if isinstance(found, Failure):
            _store_failure(ctx, found)
        elif found:
            with ctx.lease.fenced():
                _store(ctx, found, findings.of_topology(found))

    def judge(self, ctx: Context, found: Topology | Failure | None) -> Verdict:
        if isinstance(found, Topology):
            return Done(" ".join(findings.texts(findings.of_topology(found))), "".join(_lines(found)))
        if found and self.required:
            raise found
        return Done(f"Nodeyard could not read etcd. {found}" if found else "")


def _lines(found: Topology) -> Iterator[str]:
    now = found.health
    yield f"The etcd layout is {found.layout}. {now.quorum}.\n"
    for member in now.members:
        role = "leader" if now.leads(member) else "learner" if member.is_learner else "voting member"
        state = {True: "healthy", False: "not healthy", None: "health unknown"}[now.health_of(member)]
        yield f"{member} on {found.hosts.get(member.member_id, member.hosts[0])}: {role}, {state}\n"


def store_members(
    ctx: Context, cluster: Cluster, members: Sequence[Member], hosts: Mapping[str, Node]
) -> None:
    """Store the list of members, and audit any change to it. Call this in a fenced transaction."""
    before = dict(cluster.etcd_members.values_list("member_id", "name"))
    after = {one.member_id: storable.fitted(EtcdMember, asdict(one))["name"] for one in members}
    cluster.etcd_members.exclude(member_id__in=after).delete()
    for member in members:
        fields = storable.fitted(EtcdMember, asdict(member)) | {"node": hosts.get(member.member_id)}
        cluster.etcd_members.update_or_create(member_id=member.member_id, defaults=fields)
    if before != after:
        record(
            ctx.run.actor,
            "cluster.etcd-members",
            cluster,
            before={"members": list(before.values())},
            after={"members": list(after.values())},
        )


def _store_failure(ctx: Context, problem: Failure) -> None:
    """Store that etcd could not be read.

    Each member's health becomes unknown, unless its host shows that it is down. Everything else keeps the
    value that was last read.
    """
    cause, members = ctx.masker.text(problem.cause), list(ctx.cluster.etcd_members.select_related("node"))
    down = {one: topology.stopped_on(ctx, one.node, one.client_urls) if one.node else "" for one in members}
    unhealthy = [text for one, why in down.items() if why for text in findings.of_health(one, False, why)]
    with ctx.lease.fenced():
        for member, why in down.items():
            row = ctx.cluster.etcd_members.filter(pk=member.pk)
            row.update(healthy=False if why else None, error=why or cause, is_leader=False)
        before = _stored_findings(ctx)
        noted: findings.Findings = dict.fromkeys(one["source"] for one in before)
        kept = findings.to_store(noted | {findings.HEALTH: unhealthy}, before)
        EtcdCluster.objects.filter(cluster=ctx.cluster).update(
            error=cause, health_at=timezone.now(), findings=kept
        )


def _stored_findings(ctx: Context) -> list[dict[str, Any]]:
    return EtcdCluster.objects.filter(cluster=ctx.cluster).values_list("findings", flat=True).first() or []


def _store(ctx: Context, found: Topology, noted: findings.Findings) -> None:
    cluster, now, at = ctx.cluster, found.health, timezone.now()
    store_members(ctx, cluster, now.members, found.hosts)
    for member in now.members:
        fields: dict[str, object] = {
            "healthy": now.health_of(member),
            "error": now.error_of(member),
            "is_leader": now.leads(member),
        }
        # Values that cannot be read are kept, because a restore needs them when the member is down.
        if status := now.statuses.get(member.member_id):
            fields |= {name: getattr(status, name) for name in ("version", "size", "size_in_use", "alarms")}
            fields |= {"certificate_expires_at": status.certificate_expires_at, "seen_at": at}
        if quota := found.quotas.get(member.member_id):
            fields["quota"] = quota
        if setup := found.setups.get(member.member_id):
            fields |= {"setup": asdict(setup), "at_risk": [] if found.layout == "stacked" else setup.at_risk}
        cluster.etcd_members.filter(member_id=member.member_id).update(**storable.fitted(EtcdMember, fields))
    api_servers = [
        {
            "node": node.name,
            "endpoints": endpoints,
            "members": [member.member_id for url in endpoints for member in found.members_behind(node, url)],
            "error": ctx.masker.text(found.unread_api_servers.get(node, "")),
        }
        for node, endpoints in found.api_servers.items()
    ]
    seen: dict[str, object] = {"api_servers": api_servers, "seen_at": at, "health_at": at, "error": ""}
    seen["findings"] = findings.to_store(noted, _stored_findings(ctx))
    if found.setups:
        seen["virtual_ip"] = found.virtual_ips.get("etcd", "")
    seen = storable.fitted(EtcdCluster, seen)
    # Without kubeadm-config, a colocated static pod can look like a stacked one.
    layout = {"layout": found.layout}
    is_sure = found.stored is not None
    EtcdCluster.objects.update_or_create(
        cluster=cluster, defaults=seen | (layout if is_sure else {}), create_defaults=seen | layout
    )
    if address := found.virtual_ips.get("api"):
        Cluster.objects.filter(pk=cluster.pk).update(**storable.fitted(Cluster, {"virtual_ip": address}))
