"""Alerts about certificates that expire soon."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from django.db.models import Min
from django.utils import timezone

from controlplane.accounts.access import visible
from controlplane.accounts.models import User
from nodes.models import Cluster, Layout, Node, NodeRole, cluster_secrets
from provisioning.certificates.expiry import NOTICE, renews_itself
from provisioning.certificates.models import Certificate
from provisioning.pages.alerts.base import MAX_PER_SOURCE, Alert, Fix, Kind, page_of, start
from provisioning.remote import paths, pki
from provisioning.workflows.base.offers import known_layout


def _alert(
    kind: Kind,
    item: Node | Cluster,
    what: str,
    end: datetime,
    fix: Fix | None,
    advice: str = "",
    seen_at: datetime | None = None,
) -> Alert:
    tone, verb = ("bad", "expired") if end <= timezone.now() else ("warn", "expires")
    text = f"{what} {verb} on {end:%F}. {advice}".strip()
    return Alert(kind, tone, "Certificate", item.name, page_of(item, "certificates"), text, fix, seen_at)


def of_clusters(user: User) -> Iterator[Alert]:
    """Yield alerts for the CA, admin and etcd member certificates, which are known without a `check` run."""
    clusters = visible(Cluster.objects.exclude(endpoint=""), user).select_related("etcd").order_by("name")
    soon = timezone.now() + NOTICE
    for cluster in clusters.prefetch_related("etcd_members"):
        renew = start("Renew", "renew-certs", cluster)
        if (end := pki.expiry(cluster.ca_certificate)) and end < soon:
            advice = "Nodeyard does not renew a CA. Renew it on the control-plane nodes, then run `adopt`."
            yield _alert(Kind.CA_EXPIRING, cluster, "has a CA that", end, None, advice)
        if (end := pki.expiry(cluster.admin_certificate)) and end < soon:
            what, kind = "is accessed with an admin certificate that", Kind.ADMIN_CERTIFICATE_EXPIRING
            if cluster.is_k3s:  # after the restart, any run reads the new certificate from a server
                advice = "To renew the certificate, restart k3s on the cluster's servers."
                yield _alert(kind, cluster, what, end, start("Check again", "check", cluster), advice)
            else:
                yield _alert(kind, cluster, what, end, renew)
        for member in cluster.etcd_members.all():
            if (end := member.certificate_expires_at) and end < soon:
                fix, advice = renew, ""
                if not (member.is_managed or known_layout(cluster) == Layout.STACKED):
                    fix = start("Check again", "etcd-health", cluster)
                    advice = "Renew the certificate with the tool that installed this etcd."
                what = f"has an etcd member, {member}, whose certificate"
                yield _alert(Kind.ETCD_CERTIFICATE_EXPIRING, cluster, what, end, fix, advice, member.seen_at)


def on_hosts(user: User) -> Iterator[Alert]:
    due = visible(Certificate.objects.filter(due_at__lte=timezone.now()), user).exclude(node=None)
    first = [
        one["node"]
        for one in due.values("node").annotate(end=Min("expires_at")).order_by("end")[:MAX_PER_SOURCE]
    ]
    nodes = Node.objects.select_related("cluster").defer(*cluster_secrets("cluster__")).in_bulk(first)
    rows = list(due.filter(node__in=first).order_by("expires_at"))
    for pk, node in nodes.items():
        if expiring := [one for one in rows if one.node_id == pk]:
            several = f"has {len(expiring)} certificates to renew. The first"
            what = several if expiring[1:] else "has a certificate that"
            fix, advice = _renewal(node, expiring)
            kind = Kind.HOST_CERTIFICATE_EXPIRING
            yield _alert(kind, node, what, expiring[0].expires_at, fix, advice, expiring[0].seen_at)


def _renewal(node: Node, due: Sequence[Certificate]) -> tuple[Fix | None, str]:
    if node.cluster is None:
        return None, ""
    issued = [one.name for one in due if not (one.is_ca or renews_itself(one.name))]
    kubeadm_can_renew = node.role == NodeRole.CONTROL_PLANE and any(
        name.startswith("/etc/kubernetes/") for name in issued
    )
    if not node.cluster.is_k3s and (kubeadm_can_renew or paths.ETCD_CERTIFICATE in issued):
        return start("Renew", "renew-certs", node), ""
    kubelet_expired = any(
        one.name == paths.KUBELET_CERTIFICATE and one.expires_at < timezone.now() for one in due
    )
    if kubelet_expired:
        return start("Repair", "repair", node), ""
    return start("Check again", "check", node), "Nodeyard cannot renew it, so renew it on the host."
