"""Renewing the certificates on a control-plane node or an etcd member's host.

These steps need neither the API server nor etcd, because both stop responding once their certificates have
expired.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, StepRef, Verdict
from provisioning.errors import Failure
from provisioning.remote import issuing, paths, pki
from provisioning.remote.issuing import Pair
from provisioning.remote.sections import read_files
from provisioning.scripts import script
from provisioning.state import static_pods
from provisioning.steps.base import cluster_access
from provisioning.steps.base.changes import run_command
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_secrets
from provisioning.steps.base.kinds import Once
from provisioning.steps.certificates import reading
from provisioning.steps.etcd import install

OF_CONTROL_PLANE = (
    *(f"{paths.PKI}/{name}.crt" for name in ("apiserver", "apiserver-kubelet-client", "front-proxy-client")),
    *(f"/etc/kubernetes/{name}.conf" for name in ("admin", "super-admin", "controller-manager", "scheduler")),
)
OF_STACKED_ETCD = tuple(
    f"{paths.PKI}/{name}.crt"
    for name in ("apiserver-etcd-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client")
)
ETCD_CLIENT = paths.ETCD_CLIENT_FILES[1]


def kubeadm_can_renew(ctx: Context) -> Iterator[Failure]:
    facts, node = ctx.facts, ctx.node
    if not facts.has(paths.API_SERVER_MANIFEST) or "kubeadm" not in facts.programs:
        yield Failure(
            f"{node} lacks kubeadm or the API server's manifest.",
            f"Put back what is missing, or leave {node} out of the run.",
        )
    if not facts.has(paths.CA_KEY):
        yield Failure(
            f"{node} has no {paths.CA_KEY}.",
            "Renew the node's certificates by hand where the CA's key is kept.",
        )
    if not facts.units["kubelet"].active:
        cause = f"The kubelet on {node} is not running, so it could not restart the control plane."
        yield Failure(cause, f"Run `kubeadm certs renew all` on {node}, then run `adopt` and `repair`.")


def cas_are_current(ctx: Context) -> Iterator[Failure]:
    for path, one in reading.on_host(ctx).items():
        if pki.is_ca(one) and one.not_valid_after_utc < timezone.now():
            cause = f"The CA {path} on {ctx.node} expired on {one.not_valid_after_utc:%F}."
            yield Failure(cause, "Replace the CA by hand. Nodeyard does not rotate CAs.")


def _renewal(path: str, end: datetime | None) -> Change:
    return Change("renew-certificate", path, f"{end:%F}", says="Renew {target}, which expires on {old}")


class RenewEtcdCertificates(Once):
    """Renews the etcd member's certificate and the API server's etcd client certificate.

    etcd needs no restart, because it reads its files at every handshake.
    """

    name = "renew-etcd-certificates"
    title = "Renew the etcd certificates that Nodeyard manages"

    def __init__(self, *, stacked: bool) -> None:
        self.stacked = stacked

    def check(self, ctx: Context) -> Verdict:
        if self.is_marked(ctx) or self.stacked:
            return Done()
        pod = static_pods.api_server(ctx.facts)
        client = pod.on_host(pod.flags.get("etcd-certfile", "")) or ETCD_CLIENT
        files = read_files(ctx.shell, [paths.ETCD_CERTIFICATE, client])
        ca = _etcd_ca(ctx) if files else None
        managed = {path: pem for path, pem in files.items() if ca and pki.is_issued_by(pem, ca.certificate)}
        if managed:
            renewals = [_renewal(path, pki.expiry(pem)) for path, pem in managed.items()]
            return Needed(renewals, found=(ca, managed))
        return Done(
            f"Another installer manages the etcd of {ctx.cluster}. "
            "Renew etcd's certificates with that installer, or run `take-over`."
        )

    def apply(self, ctx: Context, ca: Pair, managed: dict[str, str]) -> None:
        self.run_and_mark(ctx, write_secrets({path: issuing.renew(ca, pem) for path, pem in managed.items()}))


def _etcd_ca(ctx: Context) -> Pair | None:
    """Read the etcd CA from the first reachable host of a managed member, trying this host first."""
    members = ctx.cluster.etcd_members.select_related("node").exclude(node=None)
    hosts = [one.node for one in members if one.node and one.is_managed]
    problems = []
    for host in sorted(hosts, key=lambda host: host != ctx.node):
        try:
            if ca := install.ca_on(ctx, host):
                return ca
            problems.append(Failure(f"{host} has no {paths.ETCD_CA_KEY}.", "Copy that file from a snapshot."))
        except Failure as problem:
            problems.append(problem)
    if problems:
        raise problems[0]
    return None


class KubeadmRenew(Once):
    name = "kubeadm-renew"
    title = "Renew the control plane's certificates"

    def __init__(self, *, stacked: bool) -> None:
        self.stacked = stacked

    def check(self, ctx: Context) -> Verdict:
        renewed = (*OF_CONTROL_PLANE, *(OF_STACKED_ETCD if self.stacked else ()))
        found = {path: one for path, one in reading.on_host(ctx).items() if path in renewed}
        if not self.is_marked(ctx):
            renewals = (_renewal(path, one.not_valid_after_utc) for path, one in sorted(found.items()))
            return Needed([run_command("kubeadm certs renew all"), *renewals], found=(found,))
        before = ctx.outputs(self).get("serials", {})
        if same := [path for path, one in found.items() if str(one.serial_number) == before.get(path)]:
            cause = f"kubeadm has not renewed {', '.join(same)} on {ctx.node}."
            remedy = "Read kubeadm's output in the run's log, renew those certificates by hand, and resume."
            return Blocked([Failure(cause, remedy)])
        return Done()

    def apply(self, ctx: Context, found: reading.Certificates) -> None:
        ctx.remember(serials={path: str(one.serial_number) for path, one in found.items()})
        self.run_and_mark(ctx, script("kubeadm-renew"), seconds=600)


class RenewAccess(Step):
    name = "renew-access"
    title = "Store the new admin certificate for Nodeyard's cluster access"
    irreversible = True

    def __init__(self, renewed_by: StepRef) -> None:
        self.depends_on = [renewed_by]

    def check(self, ctx: Context) -> Verdict:
        newer = cluster_access.newer_admin_certificate(ctx, ctx.cluster, ctx.node)
        return replace(self.as_titled(), found=(newer,)) if newer else Done()

    def as_titled(self, kind: str = "") -> Needed:
        # The change is incidental: the run on another control-plane node may already have stored a
        # certificate that lasts longer.
        return Needed([Change(self.name, says="{note}.", note=self.title, incidental=True)])

    def apply(self, ctx: Context, newer: str) -> None:
        cluster_access.keep_admin_certificate(ctx, ctx.cluster, newer)
