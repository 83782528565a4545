"""Writing a discovered cluster into the inventory."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from urllib.parse import urlsplit

from django.utils import timezone
from django.utils.text import slugify

from controlplane.audit.events import auditable, record
from controlplane.errors import Refusal
from nodes import actions
from nodes.adoption import Change, free_name, match_nodes, node_changes
from nodes.models import Cluster, Node
from provisioning.engine.models import Lock, Run
from provisioning.engine.step import Done, Needed, Verdict, unless
from provisioning.errors import Failure
from provisioning.remote import pki
from provisioning.remote.etcd import Member
from provisioning.steps import membership
from provisioning.steps.context import Context, Step
from provisioning.steps.discovery import Discovery, discover
from provisioning.steps.inventory import shown

MEMBER_FIELDS = ("member_id", "name", "peer_urls", "client_urls", "is_learner")


class Adopt(Step):
    name = "adopt"
    title = "Discover the cluster and merge it into the inventory"
    irreversible = True
    found: Discovery | None = None

    def check(self, ctx: Context) -> Verdict:
        if self.found is None:
            self.found = discover(ctx)
            ctx.observers.append(partial(_observe, ctx, self.found))
        found, cluster = self.found, _cluster_for(ctx, self.found)
        if problems := list(_conflicts(ctx, cluster, found)):
            return unless(problems)
        lines = [_describe(change) for change in _changes(ctx, cluster, found)]
        if _members_differ(cluster, found):
            lines += [
                f"etcd member {one.name} ({one.member_id}): {', '.join(one.peer_urls)}\n"
                for one in found.etcd_members or []
            ]
        return Needed("".join(lines), found.etcd_warning) if lines else Done(found.etcd_warning)

    def apply(self, ctx: Context) -> None:
        assert self.found
        try:
            with ctx.lease.fenced():
                cluster = _cluster_for(ctx, self.found)
                for change in _changes(ctx, cluster, self.found):
                    actions.write(change.item, change.fields, actor=ctx.run.actor, verb="adopt")
                if _members_differ(cluster, self.found):
                    _write_members(ctx, cluster, self.found)
                Run.objects.filter(pk=ctx.run.pk).update(cluster=cluster)
        except Refusal as refusal:
            raise Failure(refusal.cause, refusal.remedy) from None


def _same_ca(found: Discovery) -> Cluster | None:
    adopted = Cluster.objects.exclude(ca_certificate="")
    return next(
        (one for one in adopted if pki.same_ca(one.ca_certificate, found.fields["ca_certificate"])), None
    )


def _cluster_for(ctx: Context, found: Discovery) -> Cluster:
    """The one that was named; else the one that this cluster already is; else a new one."""
    named = Cluster.objects.filter(pk=ctx.run.cluster_id or 0).first() or _same_ca(found)
    taken = set(Cluster.objects.values_list("name", flat=True))
    return named or Cluster(
        name=free_name(slugify(found.name).strip("-_") or "kubernetes", ctx.node.name, taken)
    )


def _conflicts(ctx: Context, cluster: Cluster, found: Discovery) -> Iterator[Failure]:
    known = _same_ca(found)
    if known and known != cluster:
        yield Failure(
            f"The cluster of {ctx.node} is already adopted as {known}.", "Adopt it under that name."
        )
    elif cluster.ca_certificate and not known:
        yield Failure(
            f"{ctx.node} belongs to another cluster than {cluster}: their CAs differ.",
            "Adopt it under a new name.",
        )


def _changes(ctx: Context, cluster: Cluster, found: Discovery) -> list[Change]:
    entry = Node.objects.get(pk=ctx.node.pk)
    matches = match_nodes(cluster, entry, membership.joined_as(ctx.facts), found.nodes)
    changes = [Change.of(cluster, found.fields), *node_changes(cluster, entry, found.nodes, matches)]
    busy = _busy_nodes(ctx)
    return [
        change
        for change in changes
        if change.fields and not (isinstance(change.item, Node) and change.item.pk in busy)
    ]


def _busy_nodes(ctx: Context) -> set[int]:
    """Nodes in the middle of other runs, which know better what they should be."""
    return set(Lock.objects.exclude(run=ctx.run).values_list("run__node_id", flat=True)) - {ctx.node.pk}


def _describe(change: Change) -> str:
    fields = auditable(change.item, change.fields)
    name = fields.pop("name", change.item)
    if "ca_certificate" in fields:
        fields["ca_certificate"] = " ".join(pki.ca_hashes(change.fields["ca_certificate"]))
    lines = "".join(f"  {key}: {shown(value)}\n" for key, value in fields.items() if value or change.item.pk)
    return f"{'Update' if change.item.pk else 'Add'} {change.item._meta.verbose_name} {name}\n{lines}"


def _members_differ(cluster: Cluster, found: Discovery) -> bool:
    stored = cluster.etcd_members.order_by("member_id").values(*MEMBER_FIELDS) if cluster.pk else []
    return found.etcd_members is not None and [Member(**one) for one in stored] != found.etcd_members


def _write_members(ctx: Context, cluster: Cluster, found: Discovery) -> None:
    members = found.etcd_members or []
    node_names = {address: node.name for node in found.nodes for address in node.addresses}
    before = {"members": list(cluster.etcd_members.values_list("name", flat=True))}
    cluster.etcd_members.all().delete()
    for member in members:
        hosts = [node_names.get(urlsplit(url).hostname or "") for url in member.peer_urls]
        cluster.etcd_members.create(
            **asdict(member), node=cluster.nodes.filter(kubernetes_name__in=hosts).first()
        )
    record(
        ctx.run.actor,
        "cluster.etcd-members",
        cluster,
        before=before,
        after={"members": [one.name for one in members]},
    )


def _observe(ctx: Context, found: Discovery) -> None:
    cluster, now = _same_ca(found), timezone.now()
    if cluster is None or ctx.run.problems:
        return
    Cluster.objects.filter(pk=cluster.pk).update(adopted_at=now)
    seen = {node.name: node for node in found.nodes}
    for node in cluster.nodes.exclude(pk__in=_busy_nodes(ctx)):
        if there := seen.get(node.kubernetes_name):
            node.ready, node.seen_at = there.ready, now
            if node.pk != ctx.node.pk:  # whose own facts say more
                node.state = there.desired["mode"]
                node.facts |= {"machine_id": there.machine_id, "kubelet": there.kubelet}
        else:
            node.ready = None
        node.save(update_fields=["ready", "seen_at", "state", "facts"])
