"""Upgrading one node: first `kubeadm upgrade`, then the kubelet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from nodes.desired import merged
from provisioning.drift import baseline
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure, Transient
from provisioning.remote import paths
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.hub_setup import HubSetup
from provisioning.state.kubelets import config_file, desired
from provisioning.state.kubelets.base import Contents, Wiring
from provisioning.state.kubelets.redirect_flags import has_redirect, with_redirect, without_redirect
from provisioning.state.objects import is_ready, node_info
from provisioning.state.versions import minor, numbers
from provisioning.steps.api_server import readiness, virtual_ip
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import systemctl, write_file
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files
from provisioning.steps.base.kinds import Once
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.host import manifest_copies
from provisioning.steps.maintenance import disruption
from provisioning.steps.node.own_node import find_own_node
from provisioning.steps.node.readiness import NodeReady, explained_for_node
from provisioning.steps.openyurt.hub.redirect import KubeletHealthy
from provisioning.steps.upgrade.programs import UpgradeKubelet

NOT_READY_GRACE_SECONDS = 60
REMOVED_IN_1_35 = "--pod-infra-container-image"  # kubeadm removes this flag only from its own file
TEST_JOB_RETRIES = 3
HOST_SPECIFIC = {"containerRuntimeEndpoint", "resolvConf"}  # kubeadm detects these settings again


def kubelet_is_behind(version: str, ctx: Context) -> bool:
    """Return whether the running kubelet is older than `version`, whichever binary is installed."""
    node = ctx.node_object()
    return node is not None and numbers(node_info(node, "kubeletVersion")) < numbers(version)


def can_upgrade_to(version: str) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        facts, name, node = ctx.facts, ctx.node, find_own_node(ctx)
        kubelet = membership.kubelet_of(facts)
        if node is None or (ctx.run.plan and not is_ready(node)):
            yield Failure(
                f"{name} is not a Ready node of {ctx.cluster}.",
                "Fix the node first. If it is a worker, you can add it to `without` instead.",
            )
        yield from manifest_copies.problems(ctx)
        if "kubeadm" not in facts.programs:
            yield Failure(f"{name} has no kubeadm.", "Install kubeadm at the version of the node's kubelet.")
        if membership.needs_take_over(facts):
            yield Failure(f"Another installer set up the kubelet on {name}.", membership.take_over(name))
        if set(kubelet.wirings) - {Wiring.FLAGS}:
            cause = (
                f"The kubelet on {name} is connected to YurtHub by an older method, which an upgrade would "
                "break."
            )
            yield Failure(cause, f"Run `convert` on {name} first.")
        if numbers(facts.kubelet_version) > numbers(version):
            cause = (
                f"The kubelet on {name} is already {facts.kubelet_version}, and Nodeyard does not downgrade."
            )
            yield Failure(cause, "Choose that version or a later one.")
        for path, text in baseline.kubelet_files(facts.files).items() if minor(version) >= 35 else ():
            if path != paths.KUBELET_FLAGS and re.search(rf"(?m)^[^#\n]*{REMOVED_IN_1_35}", text):
                yield Failure(
                    f"{path} on {name} has the flag {REMOVED_IN_1_35}, which prevents a {version} kubelet "
                    "from starting.",
                    "Remove the flag from that file.",
                )
        if kubelet.wirings:
            for field, cause, _ in HubSetup.of(name, ctx.cluster).problems(ctx.cluster, version):
                if field == "hub_clients":
                    yield Failure(
                        cause,
                        f"Set the cluster's yurthub_version to v1.7, and run `convert` on {name} first.",
                    )

    return inspect


def control_planes_have(version: str) -> Inspection:
    """Check that the control plane has been upgraded, because a kubelet must not be newer than it.

    The order of the batch does not ensure that, since a worker's run can be resumed on its own.
    """

    def inspect(ctx: Context) -> Iterator[Failure]:
        if not ctx.planning and ctx.cluster.version != version:
            cause = f"The control-plane nodes of {ctx.cluster} have not been upgraded to {version} yet."
            yield Failure(cause, "Resume the whole batch, or start a new upgrade.")

    return inspect


class IsHealthy(NodeReady):
    """Waits briefly, because nodes are often NotReady for a moment after an API server restarts."""

    name = "node-healthy"
    title = "Check that the node is Ready"

    def apply(self, ctx: Context, status: str) -> None:
        what = f"{ctx.node} to be Ready before its upgrade"
        seconds = min(ctx.timeout, NOT_READY_GRACE_SECONDS)
        raise explained_for_node(ctx, Wait(what, seconds, "Fix the node, then resume.", status=status))


@dataclass(eq=False)
class KubeadmUpgrade(Once):
    version: str
    is_control_plane: bool
    is_first: bool
    ignored: list[str]
    patches: str

    name = "kubeadm-upgrade"
    title = "Run kubeadm upgrade on the node"
    point_of_no_return = True

    def _is_behind(self, ctx: Context) -> bool:
        return (
            kubelet_is_behind(self.version, ctx)
            or (self.is_control_plane and readiness.version_on(ctx.facts) != self.version)
            or (self.is_first and kubeadm_config.read(ctx.kube)["kubernetesVersion"] != self.version)
        )

    def check(self, ctx: Context) -> Verdict:
        if self.is_marked(ctx) or not (ctx.step.changed or self._is_behind(ctx)):
            return Done()
        command = f"kubeadm upgrade {f'apply {self.version}' if self.is_first else 'node'}"
        changes = [Change("kubeadm-upgrade", command, says="{target}:", destructive=True)]
        if self.is_control_plane:
            changes += [
                write_file(paths.MANIFESTS, "Rewrite the manifests in {target}, and restart each component"),
                Change("renew-certificates", says="Renew the control plane's certificates"),
            ]
        changes.append(write_file(paths.KUBELET_CONFIG, "Rewrite {target} from the cluster's kubelet-config"))
        lost = "" if ctx.step.changed or self.patches else ", ".join(_own_settings(ctx))
        return Needed(
            changes, lost and f"The upgrade overwrites these local kubelet settings on {ctx.node}: {lost}."
        )

    def apply(self, ctx: Context) -> None:
        ctx.remember(flags=ctx.facts.files.get(paths.KUBELET_FLAGS, ""))
        # Once this node's API server is upgraded, kubeadm rejects the older ones unless it is forced.
        is_half_done = readiness.version_on(ctx.facts) == self.version
        arguments = f"apply {self.version} --yes{' --force' * is_half_done}" if self.is_first else "node"
        upgrade = script(
            "kubeadm-upgrade", arguments=arguments, ignored=",".join(self.ignored), patches=self.patches
        )
        try:
            self.run_and_mark(
                ctx, disruption.release_virtual_ips(ctx, virtual_ip.API) + upgrade, seconds=ctx.timeout + 3600
            )
        except Failure as problem:
            # kubeadm gives its test Job 15 s, which is too short just after the control plane has restarted.
            if "[ERROR CreateJob]" in problem.cause and ctx.step.retries < TEST_JOB_RETRIES:
                raise Transient(problem.cause, problem.remedy) from None
            raise


def _own_settings(ctx: Context) -> list[str]:
    try:
        own = dict(yaml.safe_load(ctx.facts.files.get(paths.KUBELET_CONFIG, "")))
    except (yaml.YAMLError, TypeError, ValueError):
        return []
    drop_in = desired.configuration(ctx.cluster, ctx.node)
    before, after = merged(own, drop_in), merged(kubeadm_config.of_kubelets(ctx), drop_in)
    return sorted(
        str(key)
        for key in own.keys() - HOST_SPECIFIC
        if any(config_file.not_in_effect({key: before[key]}, after))
    )


class KeepRedirect(Files):
    """Restores the kubelet's YurtHub flags after kubeadm has rewritten the flags file.

    With NodeLocalCRISocket, kubeadm sorts the flags, and OpenYurt's own revert then cannot find them.
    """

    name = "keep-redirect"
    always_runs = irreversible = True

    def __init__(self) -> None:
        super().__init__(self.name, "Keep the kubelet connected to YurtHub", self._files)

    def _files(self, ctx: Context) -> Contents:
        before = ctx.outputs(KubeadmUpgrade).get("flags", "")
        if not has_redirect(before) or (now := ctx.facts.files.get(paths.KUBELET_FLAGS, "")) == before:
            return {}
        return {paths.KUBELET_FLAGS: with_redirect(without_redirect(now))}

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(KubeadmUpgrade) and membership.is_redirected(ctx.facts):
            return Needed(
                [write_file(paths.KUBELET_FLAGS, "Restore the YurtHub flags if kubeadm rewrites {target}.")]
            )
        return super().check(ctx)


class RestartKubelet(Once):
    name = "restart-kubelet"
    title = "Restart the kubelet"

    def check(self, ctx: Context) -> Verdict:
        causes = (KubeadmUpgrade, UpgradeKubelet)
        is_due = ctx.will_change(*causes) or ctx.has_changed(*causes)
        return Needed([systemctl("restart", "kubelet")]) if is_due and not self.is_marked(ctx) else Done()

    def apply(self, ctx: Context) -> None:
        self.run_and_mark(ctx, membership.kubelet_of(ctx.facts).restart)


class KubeletIsNew(KubeletHealthy):
    def __init__(self, version: str) -> None:
        super().__init__(RestartKubelet)
        self.version = version

    def unmet(self, ctx: Context) -> str:
        if status := super().unmet(ctx):
            return status
        if kubelet_is_behind(self.version, ctx):
            return f"The kubelet does not report {self.version}. Check which binary its systemd unit starts."
        return ""
