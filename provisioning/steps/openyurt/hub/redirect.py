"""Steps that connect the kubelet through YurtHub, or directly to the API server again."""

from collections.abc import Sequence
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, StepRef, Verdict, Wait
from provisioning.remote import paths
from provisioning.remote.shell import Script
from provisioning.scripts import unit_file
from provisioning.state import membership
from provisioning.state.hub_setup import HubSetup
from provisioning.state.kubelets.base import HUB_PROXY, KUBELET_PORT, Contents, Kubelet, Wiring
from provisioning.state.kubelets.redirect_flags import ARGUMENTS, FRAGMENT
from provisioning.state.objects import is_ready, last_kubelet_write
from provisioning.steps.base.changes import restart_kubelet, systemctl, write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.base.step_groups import JoinsCluster, RestoresKubeletFiles
from provisioning.steps.node import kubelet_certificate
from provisioning.steps.node.kubelet_certificate import NewCertificate
from provisioning.steps.node.readiness import explained_for_node
from provisioning.steps.openyurt.hub import health, removal
from provisioning.steps.openyurt.hub.restarts import RestartContainersBehindHub


def to_hub() -> list[Step]:
    return [Redirect(), KubeletHealthy(Redirect), PutBackIfUnhealthy()]


def away_from_hub() -> list[Step]:
    return [Unredirect(), KubeletHealthy(Unredirect), RestartContainersBehindHub()]


def remove_other_wiring(setup: HubSetup) -> list[Step]:
    return [RemoveOtherWiring(setup), KubeletHealthy(RemoveOtherWiring, "kubelet-direct")]


def _kubelet(ctx: Context) -> Kubelet:
    return membership.kubelet_of(ctx.facts, ctx.run.cluster)


def _restart(ctx: Context) -> Script:
    return _kubelet(ctx).restart


def _has_rewired(saved: dict[str, Any]) -> bool:
    return bool(saved.get("after", {}).keys() - {paths.HUB_KUBECONFIG})


class Redirect(Files):
    name = "redirect-kubelet"
    repeats_on_resume = True  # after a failure, the kubelet is connected directly again

    def __init__(self) -> None:
        super().__init__(self.name, "Connect the kubelet through YurtHub", self._files, _restart)

    def _files(self, ctx: Context) -> Contents:
        stub = ctx.facts.files.get(paths.HUB_KUBECONFIG, "")
        return {
            # Keep a working kubeconfig, because its age shows which containers were started behind YurtHub.
            paths.HUB_KUBECONFIG: stub if HUB_PROXY in stub else unit_file("hub-kubeconfig.yaml"),
            **_kubelet(ctx).through_hub(),
        }

    def check(self, ctx: Context) -> Verdict:
        kubelet = _kubelet(ctx)
        is_unreadable = not ARGUMENTS.search(ctx.facts.files.get(paths.KUBELET_FLAGS, ""))
        if ctx.will_change(JoinsCluster, RemoveOtherWiring) or (
            is_unreadable and ctx.will_change(RestoresKubeletFiles)
        ):
            flags = Change(
                "add-flags", paths.KUBELET_FLAGS, new=FRAGMENT.strip(), says="Add to {target}: {new}"
            )
            wiring = write_file(paths.K3S_HUB_CONFIG) if kubelet.is_k3s else flags
            return Needed([write_file(paths.HUB_KUBECONFIG), wiring, systemctl("restart", kubelet.unit)])
        verdict = super().check(ctx)
        if isinstance(verdict, Done) and (kubelet.runs_behind_hub or not kubelet.is_outdated):
            return verdict
        return Needed([*verdict.changes, restart_kubelet(kubelet.unit)])

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if not _has_rewired(saved):
            return []
        return [
            *away_from_hub(),
            Files(
                "undo-hub-kubeconfig",
                "Remove the kubeconfig for YurtHub",
                lambda _: {paths.HUB_KUBECONFIG: None},
            ),
        ]


class Unredirect(Files):
    """Connects the kubelet directly to the API server, whichever `Wiring` connected it to YurtHub."""

    name = "unredirect-kubelet"

    def __init__(self) -> None:
        super().__init__(self.name, "Connect the kubelet directly to the API server", self._files, _restart)

    def _files(self, ctx: Context) -> Contents:
        kubelet = _kubelet(ctx)
        return kubelet.direct(kubelet_certificate.own_kubeconfig(ctx)) if kubelet.has_traces else {}

    def check(self, ctx: Context) -> Verdict:
        verdict, kubelet = super().check(ctx), _kubelet(ctx)
        if isinstance(verdict, Done) and not (kubelet.runs_behind_hub or _has_unread_certificate(ctx)):
            return verdict
        return Needed([*verdict.changes, systemctl("restart", kubelet.unit)])

    def apply(self, ctx: Context) -> None:
        ctx.remember(redirected=membership.is_redirected(ctx.facts))
        super().apply(ctx)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return to_hub() if saved.get("redirected", True) else []


def _has_unread_certificate(ctx: Context) -> bool:
    is_newer = ctx.facts.changed_at.get(paths.KUBELET_CERTIFICATE, 0) > _kubelet(ctx).switched_at
    return ctx.will_change(NewCertificate) or (ctx.has_changed(NewCertificate) and is_newer)


class RemoveOtherWiring(Unredirect):
    """Disconnects the kubelet from YurtHub before a conversion, unless its current connection can stay."""

    name = "kubelet-aside"

    def __init__(self, setup: HubSetup) -> None:
        super().__init__()
        self.title, self.setup = "Disconnect the kubelet from any other YurtHub setup", setup

    def check(self, ctx: Context) -> Verdict:
        wirings = set(_kubelet(ctx).wirings)
        loses_its_hub = removal.has_other_hub(ctx, self.setup.form) or not self.setup.redirects
        has_reason = wirings - {Wiring.FLAGS, Wiring.K3S_CONFIG} or (wirings and loses_its_hub)
        return (
            super().check(ctx) if has_reason or ctx.step.changed or _has_unread_certificate(ctx) else Done()
        )

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [health.HubReady(), *to_hub()] if saved.get("redirected") else []


class KubeletHealthy(WaitUntil):
    """Waits until the restarted kubelet itself has written to the API server.

    The Ready condition proves nothing, and neither does the Node's Lease: on an edge node, YurtHub renews
    the Lease even if no kubelet is running.
    """

    name = "kubelet-healthy"
    title = "Wait for the restarted kubelet to be healthy"
    what = "the restarted kubelet to reach the API server"
    remedy = "Read `journalctl -u kubelet -u yurthub` on the host, then resume the run."

    def __init__(self, restarted_by: StepRef, name: str = name) -> None:
        self.name, self.restarted_by, self.depends_on = name, restarted_by, [restarted_by]
        self.repeats_on_resume = restarted_by is Redirect

    def unmet(self, ctx: Context) -> str:
        if not ctx.has_changed(self.restarted_by):
            return ""
        facts, kubelet, node = ctx.facts, _kubelet(ctx), ctx.node_object()
        if not facts.units[kubelet.unit].active or KUBELET_PORT not in facts.listening:
            return "The kubelet is not running, or is not listening yet."
        if kubelet.runs_behind_hub != bool(kubelet.wirings):
            return f"The kubelet runs with --kubeconfig={facts.kubelet_flags.get('kubeconfig')}."
        if node and last_kubelet_write(ctx.kube, node) < int(kubelet.switched_at):
            return "The kubelet has not reported to the API server since its restart."
        return "" if node and is_ready(node) else "The node is not Ready."

    def apply(self, ctx: Context, status: str) -> None:
        raise explained_for_node(ctx, Wait(self.what, ctx.timeout, self.remedy, status=status))


class PutBackIfUnhealthy(Unredirect):
    """Connects the kubelet directly to the API server if the node is not healthy behind YurtHub.

    This includes a kubelet that already used YurtHub, if no YurtHub is ready after a change.
    """

    name = "put-kubelet-back"
    always_runs = True

    def __init__(self) -> None:
        super().__init__()
        self.title = "After a failure, disconnect the kubelet from YurtHub"

    def check(self, ctx: Context) -> Verdict:
        is_proven = ctx.has_succeeded(KubeletHealthy)
        lost_its_hub = ctx.has_changed(health.StartsHub) and not ctx.has_succeeded(health.HubReady)
        if is_proven or not (_has_rewired(ctx.outputs(Redirect)) or lost_its_hub):
            return Done()
        if lost_its_hub and ctx.has_changed(health.RestoresHub) and health.is_ready(ctx):
            return Done()
        kubelet = _kubelet(ctx)
        if not (kubelet.wirings or kubelet.runs_behind_hub):
            return Done()
        warning = (
            "Nodeyard could not confirm that the node is healthy with YurtHub, "
            "so it connected the kubelet directly to the API server again."
        )
        return Needed(super().check(ctx).changes, warning)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return []
