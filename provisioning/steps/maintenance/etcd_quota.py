"""Raising the size at which etcd refuses writes. Each member must restart for that."""

import re
from collections.abc import Iterator
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, needs
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.scripts import script
from provisioning.state import manifest_flags
from provisioning.state.kubelets.base import Contents
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_files
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.etcd import health, member_setup, topology
from provisioning.steps.etcd.defrag import MIB
from provisioning.steps.etcd.restoration import health_if_any
from provisioning.steps.host import manifest_copies
from provisioning.steps.maintenance import disruption

FLAG, VARIABLE = "quota-backend-bytes", "ETCD_QUOTA_BACKEND_BYTES"


def can_be_raised(quota: int) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        now = health.read(ctx.etcd)
        member = topology.member_on(ctx, now)
        setup = member_setup.find(ctx, member) if member else None
        if not (member and setup and (setup.is_managed or setup.manifest == paths.ETCD_MANIFEST)):
            cause = f"Another installer manages the etcd member on {ctx.node}."
            yield Failure(cause, f"Run `take-over` on {ctx.node} first, or leave out `quota_mib`.")
        elif (current := topology.quotas_of(ctx, now).get(member.member_id, 0)) > quota:
            cause = f"The quota of {member} is {current // MIB} MiB, and Nodeyard does not lower a quota."
            yield Failure(cause, "Give a larger `quota_mib`, or leave it out.")
        elif setup.manifest:
            yield from manifest_copies.problems(ctx)

    return inspect


class SetQuota(Step):
    name = "etcd-quota"
    title = "Restart the etcd member with its new quota"
    irreversible = True

    def __init__(self, quota: int) -> None:
        self.quota = quota

    def _files(self, ctx: Context) -> Contents:
        if settings := ctx.facts.files.get(paths.ETCD_SETTINGS):
            others = re.sub(rf"(?m)^{VARIABLE}=.*\n?", "", settings).splitlines()
            return {paths.ETCD_SETTINGS: "\n".join([*others, f"{VARIABLE}={self.quota}\n"])}
        manifest = ctx.facts.files[paths.ETCD_MANIFEST]
        return {paths.ETCD_MANIFEST: manifest_flags.edited(manifest, {FLAG: [str(self.quota)]})}

    def check(self, ctx: Context) -> Verdict:
        now = health_if_any(ctx) if ctx.step.changed else health.read(ctx.etcd)
        member = now and topology.member_on(ctx, now)
        endpoint = now.endpoints[member.member_id] if now and member and now.is_healthy(member) else ""
        if endpoint and ctx.etcd.client.quota(endpoint) == self.quota:
            return Done()
        says = "Set --{target} to {new} ({note} MiB), restart the etcd member, and wait until it is healthy."
        return Needed(
            [Change("set-etcd-quota", FLAG, new=self.quota, says=says, note=str(self.quota // MIB))]
        )

    def apply(self, ctx: Context) -> None:
        files = self._files(ctx)
        is_written = all(ctx.facts.files.get(path) == text for path, text in files.items())
        if not (is_written and ctx.saved) or ctx.last_command_failed:
            disruption.prepare_to_stop(ctx, stops_api_server=False)
            ctx.remember(before={path: ctx.facts.files.get(path) for path in files}, after=files)
            hand_over = disruption.release_virtual_ips(ctx, virtual_ip.ETCD, virtual_ip.API)
            # The kubelet restarts a static pod by itself.
            restart = script("restart-if-active", unit="etcd-member")
            ctx.run_command(hand_over + write_files(ctx.facts, files, restart))
        remedy = f"Read etcd's log on {ctx.node}, then resume."
        raise Wait("the etcd member to be healthy with its new quota", ctx.timeout, remedy)


class StoreQuota(Step):
    """An upgrade or a new control-plane node takes a stacked member's flags from kubeadm-config."""

    name = "stored-etcd-quota"
    title = "Store the quota in kubeadm-config"
    irreversible = True

    def __init__(self, quota: int) -> None:
        self.quota = str(quota)

    def check(self, ctx: Context) -> Verdict:
        local = kubeadm_config.read(ctx.kube).get("etcd", {}).get("local")
        is_stored = dict(kubeadm_config.extra_arguments(local)).get(FLAG) == self.quota
        change = Change("set-kubeadm-config", f"--{FLAG} of etcd", new=self.quota, says="{target}: {new}")
        return needs([] if is_stored else [change])

    def apply(self, ctx: Context) -> None:
        def edit(stored: dict[str, Any]) -> dict[str, Any]:
            local = stored.get("etcd", {}).get("local")
            local = kubeadm_config.with_arguments(local, {FLAG: [self.quota]}, stored["apiVersion"])
            return stored | {"etcd": {"local": local}}

        kubeadm_config.update(ctx.kube, edit)
