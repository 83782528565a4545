"""Writing what was seen of etcd into the inventory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from django.utils import timezone

from controlplane import storable
from controlplane.audit.events import record
from nodes.models import Cluster, EtcdCluster, EtcdMember, Node
from provisioning.engine.step import Done, Verdict
from provisioning.errors import Failure, Transient
from provisioning.remote.etcd import Member
from provisioning.steps.context import Context, Step
from provisioning.steps.etcd import health, topology
from provisioning.steps.etcd.topology import Topology


class RecordEtcd(Step):
    """With `required` off, an etcd that cannot be read is a warning, so that the run's outcome stands."""

    name = "etcd-health"
    title = "Read etcd's members and health"
    changes = False
    repeats = True

    def __init__(self, *, required: bool = False, always: bool = False) -> None:
        self.required, self.always = required, always

    def check(self, ctx: Context) -> Verdict:
        if ctx.cluster.is_k3s:
            return Done()  # its datastore is its own
        if ctx.planning and not self.required and ctx.foreseen:
            return Done()  # it would describe the state before the run as if it were the one after
        try:
            ctx.forget_facts()
            found = topology.survey(ctx, health.read(ctx.etcd))
        except Failure as problem:
            if isinstance(problem, Transient) and not ctx.planning:
                with ctx.lease.fenced():
                    ctx.cluster.etcd_members.update(healthy=None, is_leader=False)
            if self.required:
                raise
            return Done(f"etcd was not read. {problem}")
        if not ctx.planning:
            with ctx.lease.fenced():
                _store(ctx, found)
        return Done(" ".join(found.findings()), "".join(_lines(found)))


def _lines(found: Topology) -> Iterator[str]:
    now = found.health
    yield f"etcd is {found.layout}. {now.quorum}.\n"
    for member in now.members:
        role = "leader" if now.leads(member) else "learner" if member.is_learner else "voter"
        state = "healthy" if now.is_healthy(member) else "not healthy"
        yield f"{member} on {found.hosts.get(member.member_id, member.hosts[0])}: {role}, {state}\n"


def store_members(
    ctx: Context, cluster: Cluster, members: Sequence[Member], hosts: Mapping[str, Node]
) -> None:
    """Call it in a fenced transaction."""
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


def _store(ctx: Context, found: Topology) -> None:
    cluster, now = ctx.cluster, found.health
    store_members(ctx, cluster, now.members, found.hosts)
    for member in now.members:
        fields: dict[str, object] = {"healthy": now.is_healthy(member), "is_leader": now.leads(member)}
        # What cannot be read now stays as it was: a restore needs it just when the member is down.
        if status := now.statuses.get(member.member_id):
            fields |= {name: getattr(status, name) for name in ("version", "size", "alarms")}
            fields["certificate_expires_at"] = status.certificate_expires_at
        if setup := found.setups.get(member.member_id):
            fields |= {"setup": asdict(setup), "at_risk": [] if found.layout == "stacked" else setup.at_risk}
        cluster.etcd_members.filter(member_id=member.member_id).update(**storable.fitted(EtcdMember, fields))
    api_servers = [
        {
            "node": node.name,
            "endpoints": endpoints,
            "members": [member.member_id for url in endpoints for member in found.members_behind(node, url)],
        }
        for node, endpoints in found.api_servers.items()
    ]
    seen = {"api_servers": api_servers, "findings": list(found.findings()), "seen_at": timezone.now()}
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
