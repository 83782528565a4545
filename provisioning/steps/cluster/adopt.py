"""Writing a discovered cluster into the inventory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.utils import timezone
from django.utils.text import slugify

from controlplane import storable
from controlplane.audit.events import auditable
from nodes import actions, adoption
from nodes.adoption import etcd_host_changes, free_name, match_nodes, node_changes
from nodes.models import Cluster, Node
from provisioning.engine.changes import Change
from provisioning.engine.locks import locked_node_ids
from provisioning.engine.models import Run
from provisioning.engine.step import Done, Needed, Verdict, unless
from provisioning.errors import Failure
from provisioning.remote import pki
from provisioning.remote.etcd import Member
from provisioning.remote.tunnel import LOOPBACK
from provisioning.state import membership
from provisioning.steps.base.changes import shown
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.base.observations import Readiness
from provisioning.steps.cluster.discovery import Discovery, discover
from provisioning.steps.etcd import recording, topology

MEMBER_FIELDS = ("member_id", "name", "peer_urls", "client_urls", "is_learner")


@dataclass(frozen=True)
class Merge:
    """A discovered cluster, with its conflicts with the inventory or the changes that it needs there."""

    found: Discovery
    conflicts: list[Failure]
    changes: list[Change]


class Adopt(RecordingStep[Merge]):
    name = "adopt"
    title = "Discover the cluster and merge it into the inventory"
    irreversible = True

    def __init__(self, *, only_own_node: bool = False) -> None:
        """After a recovery, the inventory knows the other nodes better than the restored cluster does."""
        self.only_own_node = only_own_node

    def read(self, ctx: Context) -> Merge:
        found = ctx.once(discover)
        if self.only_own_node:
            own = [one for one in found.nodes if one.name == ctx.node.kubernetes_name]
            found = replace(found, nodes=own, lists_all_nodes=False)
        cluster = _cluster_for(ctx, found)
        if conflicts := list(_conflicts(ctx, cluster, found)):
            return Merge(found, conflicts, [])
        if cluster.endpoint and not ctx.run.cluster_id:
            ctx.take_cluster(cluster)
        changes = [inventory_change(change) for change in _changes(ctx, cluster, found)]
        if _members_differ(cluster, found):
            changes += [_member_change(member) for member in found.etcd_members or []]
        return Merge(found, [], changes)

    def record(self, ctx: Context, merge: Merge) -> None:
        if not (merge.conflicts or merge.changes):
            with ctx.lease.fenced():
                _observe(ctx, merge.found)

    def judge(self, ctx: Context, merge: Merge) -> Verdict:
        if merge.changes:
            return Needed(merge.changes, merge.found.warning, found=(merge.found,))
        return unless(merge.conflicts, Done(merge.found.warning))

    def apply(self, ctx: Context, found: Discovery) -> None:
        with ctx.lease.fenced():
            cluster = _cluster_for(ctx, found)
            for change in _changes(ctx, cluster, found):
                actions.write(change.item, change.fields, actor=ctx.run.actor, verb="adopt")
            if found.etcd_members is not None:
                _write_members(ctx, cluster, found)
            Run.objects.filter(pk=ctx.run.pk).update(cluster=cluster)
        ctx.take_cluster(cluster)


def _same_ca(found: Discovery) -> Cluster | None:
    adopted = Cluster.objects.exclude(ca_certificate="")
    return next(
        (one for one in adopted if pki.same_ca(one.ca_certificate, found.fields["ca_certificate"])), None
    )


def _cluster_for(ctx: Context, found: Discovery) -> Cluster:
    """Return the requested cluster, or else the inventory's cluster with the same CA, or else a new one."""
    named = Cluster.objects.filter(pk=ctx.run.cluster_id or 0).first() or _same_ca(found)
    taken = set(Cluster.objects.values_list("name", flat=True))
    return named or Cluster(
        name=free_name(slugify(found.name).strip("-_") or "kubernetes", ctx.node.name, taken)
    )


def _conflicts(ctx: Context, cluster: Cluster, found: Discovery) -> Iterator[Failure]:
    known = _same_ca(found)
    if known and known != cluster:
        yield Failure(
            f"The cluster of {ctx.node} has already been adopted as {known}.",
            f"Run `adopt` with the cluster {known}.",
        )
    elif cluster.ca_certificate and not known:
        yield Failure(
            f"{ctx.node} does not belong to {cluster}: its cluster has a different CA.",
            "Run `adopt` with a new cluster.",
        )


def _changes(ctx: Context, cluster: Cluster, found: Discovery) -> list[adoption.Change]:
    entry = Node.objects.get(pk=ctx.node.pk)
    matches = match_nodes(cluster, entry, membership.joined_as(ctx.facts), found.nodes)
    changes = [adoption.Change.of(cluster, found.fields), *node_changes(cluster, entry, found.nodes, matches)]
    changes += list(_etcd_hosts(cluster, entry, found, changes))
    busy = busy_nodes(ctx) - {ctx.node.pk}
    return [
        change
        for change in changes
        if change.fields and not (isinstance(change.item, Node) and change.item.pk in busy)
    ]


def busy_nodes(ctx: Context) -> set[int]:
    """Return the ids of the nodes that other runs have locked. Those runs are changing their records."""
    return locked_node_ids(except_by=ctx.run)


def inventory_change(change: adoption.Change) -> Change:
    fields = auditable(change.item, change.fields)
    name = fields.pop("name", change.item)
    if "ca_certificate" in fields:
        fields["ca_certificate"] = " ".join(pki.ca_hashes(change.fields["ca_certificate"]))
    lines = "".join(f"  {key}: {shown(value)}\n" for key, value in fields.items() if value or change.item.pk)
    item, verb = change.item, "Update" if change.item.pk else "Add"
    old = {key: getattr(item, key) for key in change.fields} if item.pk else None
    kind, target = f"{verb.lower()}-{item._meta.model_name}", f"{item._meta.verbose_name} {name}"
    return Change(kind, target, old, change.fields, says=verb + " {target}\n{note}", note=lines)


def _member_change(member: Member) -> Change:
    says, urls = "Record the etcd member {note} ({target}) at {new}", ", ".join(member.peer_urls)
    return Change("record-etcd-member", member.member_id, new=urls, says=says, note=member.name)


def _members_differ(cluster: Cluster, found: Discovery) -> bool:
    stored = cluster.etcd_members.order_by("member_id").values(*MEMBER_FIELDS) if cluster.pk else []
    return found.etcd_members is not None and [Member(**one) for one in stored] != found.etcd_members


def _etcd_hosts(
    cluster: Cluster, entry: Node, found: Discovery, planned: list[adoption.Change]
) -> Iterator[adoption.Change]:
    """Return the inventory changes for the hosts of etcd members that are not Kubernetes Nodes."""
    nodes = {name for node in found.nodes for name in (node.name, *node.addresses)}
    placed = (
        set(cluster.etcd_members.exclude(node=None).values_list("member_id", flat=True))
        if cluster.pk
        else set()
    )
    strays = [
        (member.name or member.member_id, member.hosts[0])
        for member in found.etcd_members or []
        if member.member_id not in placed
        and nodes.isdisjoint([member.name, *member.hosts])
        and member.hosts[0] not in LOOPBACK
    ]
    return etcd_host_changes(cluster, entry, found.nodes, strays, planned)


def _write_members(ctx: Context, cluster: Cluster, found: Discovery) -> None:
    members, nodes = found.etcd_members or [], list(cluster.nodes.order_by("id"))
    seen = {node.name: node.addresses for node in found.nodes}
    for node in nodes:  # only in memory, because most of these hosts have never been probed
        node.facts = node.facts | {
            "addresses": [*node.facts.get("addresses", []), *seen.get(node.kubernetes_name, [])]
        }
    known = {one.member_id: one.node for one in cluster.etcd_members.select_related("node")}
    hosts = {one.member_id: known.get(one.member_id) or topology.host_of(one, nodes) for one in members}
    recording.store_members(ctx, cluster, members, {key: host for key, host in hosts.items() if host})


def _observe(ctx: Context, found: Discovery) -> None:
    cluster, now = _same_ca(found), timezone.now()
    if cluster is None:
        return
    Cluster.objects.filter(pk=cluster.pk).update(adopted_at=now)
    seen = {node.name: node for node in found.nodes}
    for node in cluster.nodes.exclude(pk__in=busy_nodes(ctx) - {ctx.node.pk}):
        if there := seen.get(node.kubernetes_name):
            Readiness(there.ready).store(node.pk)
            node.seen_at = now
            if node.pk == ctx.node.pk:  # this host has been read, and its facts are more precise
                node.state = membership.state_of(ctx.facts)
            else:
                node.state = there.desired["mode"]
                node.facts |= storable.cleaned({"machine_id": there.machine_id, "kubelet": there.kubelet})
        elif found.lists_all_nodes:
            Readiness().store(node.pk)
        node.save(update_fields=["seen_at", "state", "facts"])
