"""Checks that the snapshot suffices for a recovery, and that nothing of the old control plane still runs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from nodes import releases
from nodes.models import Node
from provisioning.engine.step import Done, Verdict, unless
from provisioning.errors import Failure
from provisioning.remote import etcd, paths, pki
from provisioning.remote.tunnel import served_certificate
from provisioning.scripts import script
from provisioning.state.versions import minor
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.cluster_access import Address, dial_through, split_endpoint
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import missing_paths
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.host import addresses
from provisioning.steps.recovery.source import Recovery, contents_of, files_of, snapshot_of

BY_HAND = "Restore the cluster by hand, with the files that `nodeyard open-snapshot` gives."
INSTEAD = "Power that machine off first. If it can be repaired, run `etcd-restore` instead."


def snapshot_suffices(ctx: Context) -> Iterator[Failure]:
    snapshot, files, found = snapshot_of(ctx), files_of(ctx), contents_of(ctx)
    if kubeadm_config.has_other_folder(found.kubeadm):
        cause = (
            f"When the snapshot {snapshot} was taken, {ctx.cluster} was as another installer had set it up."
        )
        yield Failure(
            cause, f"Choose a snapshot from after `take-over`. {BY_HAND.replace('Restore', 'Or restore')}"
        )
    elif files.missing:
        yield Failure(f"The snapshot {snapshot} lacks {', '.join(files.missing)}.", BY_HAND)
    elif ctx.cluster.ca_certificate and not pki.same_ca(files.ca, ctx.cluster.ca_certificate):
        cause = f"The snapshot {snapshot} was taken when {ctx.cluster} had a different CA."
        yield Failure(cause, "Choose a snapshot that was taken with the current CA.")
    if minor(version := found.kubeadm["kubernetesVersion"]) < releases.OLDEST:
        yield Failure(f"Nodeyard cannot build a control plane of Kubernetes {version}.", BY_HAND)
    if found.has_alarm:
        cause = f"etcd had raised an alarm when the snapshot {snapshot} was taken, and would refuse writes."
        yield Failure(cause, "Choose a snapshot from before or after the alarm.")


def has_mounted_paths(ctx: Context) -> Iterator[Failure]:
    written = files_of(ctx).shared
    for path in missing_paths(ctx.shell, kubeadm_config.mounted_paths(ctx.blueprint.cluster_config, written)):
        cause = (
            f"{ctx.node} lacks {path}, which the control plane's pods mount and the snapshot does not have."
        )
        yield Failure(cause, f"Put {path} on the host.")


def endpoint_is_usable(recovery: Recovery) -> Inspection:
    """An endpoint that the request does not name must still lead somewhere."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        host, port = split_endpoint(endpoint := ctx.blueprint.endpoint)
        resolved = ctx.shell.read(script("resolve", name=host)).decode(errors="replace").split()
        if recovery.requested_endpoint or any(recovery.is_new_address(ctx, one) for one in [host, *resolved]):
            return
        if addresses.probe_ports(ctx, [(host, port)]).get((host, port)) != "open":
            yield Failure(
                f"{ctx.node} cannot connect to the cluster's endpoint, {endpoint}.",
                "Point that name or load balancer at the new hosts. If the endpoint was a virtual IP, "
                "set `virtual_ip` to it. To move the cluster to another endpoint, set `endpoint`.",
            )

    return inspect


class OldHostsAreGone(Step):
    """Two control planes with one CA would both give orders to the same workers."""

    name = "old-hosts-gone"
    title = "Check that no old control-plane node or etcd member answers"
    makes_changes = False
    repeats_on_resume = True

    def __init__(self, recovery: Recovery, old_hosts: Sequence[Node], new_hosts: Sequence[Node]) -> None:
        self.recovery, self.old_hosts, self.new_hosts = recovery, old_hosts, new_hosts

    def check(self, ctx: Context) -> Verdict:
        tried = self._targets(ctx)
        states = addresses.probe_ports(ctx, tried)
        problems = [
            Failure(f"The old control plane of {ctx.cluster} still answers at {host} port {port}.", INSTEAD)
            for (host, port), state in sorted(states.items())
            if state == "open" and self._is_of_cluster(ctx, (host, port))
        ]
        hosts = ", ".join(sorted({host for host, _ in tried}))
        return unless(
            problems or self._on_hosts(ctx),
            Done(report=f"The old control plane does not answer at {hosts}.\n"),
        )

    def _targets(self, ctx: Context) -> list[Address]:
        of_members = {urlsplit(url).port or etcd.CLIENT_PORT for url in contents_of(ctx).member_urls}
        targets = {(host, port) for host in self.recovery.old_addresses(ctx) for port in (6443, *of_members)}
        if ctx.planning or not ctx.run.changed:  # later, the new control plane may answer there
            targets.add(split_endpoint(self.recovery.old_endpoint(ctx)))
        facts = [ctx.facts_of(node) for node in self.new_hosts]
        own_names = {name for one in facts for name in (one.hostname, *one.addresses)}
        return sorted(target for target in targets if target[0] not in own_names)

    def _is_of_cluster(self, ctx: Context, address: Address) -> bool:
        """Another machine may have got the address."""
        served = served_certificate(dial_through(ctx, [ctx.node], [address]))
        return pki.is_issued_by(served, files_of(ctx).all_certificates)

    def _on_hosts(self, ctx: Context) -> Iterator[Failure]:
        """A control plane that is only stopped would start again with its host."""
        for node in self.old_hosts:
            with suppress(Failure):
                facts = ctx.facts_of(node)
                traces = (
                    paths.API_SERVER_MANIFEST,
                    paths.HELD_API_SERVER_MANIFEST,
                    paths.ETCD_MANIFEST,
                    paths.ETCD_UNIT,
                )
                if any(map(facts.has, traces)):
                    yield Failure(
                        f"{node} answers over SSH, and still has its part of the control plane.", INSTEAD
                    )
