"""Sending the kubelet through YurtHub, and straight to the API server again."""

from collections.abc import Sequence
from typing import Any

from provisioning.engine.models import StepState
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.steps import membership
from provisioning.steps.containers import RestartContainersBehindHub
from provisioning.steps.context import Context, Step
from provisioning.steps.join_preflight import KUBELET_PORT
from provisioning.steps.kinds import Contents, Files, Until
from provisioning.steps.kubelet_flags import FRAGMENT, with_redirect, without_redirect
from provisioning.steps.objects import is_ready, last_kubelet_write
from provisioning.steps.scripts import script, unit_file


def to_hub() -> list[Step]:
    return [Redirect(), KubeletHealthy(Redirect.name), PutBackIfUnhealthy()]


def away_from_hub() -> list[Step]:
    return [Unredirect(), KubeletHealthy(Unredirect.name), RestartContainersBehindHub()]


class Redirect(Files):
    name = "redirect-kubelet"
    repeats = True  # a failure puts the kubelet back

    def __init__(self) -> None:
        super().__init__(
            self.name, "Send the kubelet through YurtHub", self._files, script("restart-kubelet")
        )

    def _files(self, ctx: Context) -> Contents:
        files = ctx.facts.files
        stub = files.get(paths.HUB_KUBECONFIG, "")
        return {
            # One that works is kept: its age tells which containers were started behind the hub.
            paths.HUB_KUBECONFIG: stub if membership.HUB_PROXY in stub else unit_file("hub-kubeconfig.yaml"),
            paths.KUBELET_FLAGS: with_redirect(files.get(paths.KUBELET_FLAGS, "")),
        }

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change("kubeadm-join"):
            return Needed(
                f"Write {paths.HUB_KUBECONFIG}\nAdd to {paths.KUBELET_FLAGS}: {FRAGMENT.strip()}\n"
                "systemctl restart kubelet\n"
            )
        verdict, facts = super().check(ctx), ctx.facts
        is_outdated = facts.units["kubelet"].started_at < int(facts.changed_at[paths.KUBELET_FLAGS])
        if isinstance(verdict, Done) and (membership.runs_behind_hub(facts) or not is_outdated):
            return verdict
        return Needed(f"{verdict.diff}systemctl restart kubelet (running containers go on as they are)\n")

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if paths.KUBELET_FLAGS not in saved.get("after", {}):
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
    name = "unredirect-kubelet"

    def __init__(self) -> None:
        super().__init__(
            self.name, "Send the kubelet straight to the API server", self._files, script("restart-kubelet")
        )

    def _files(self, ctx: Context) -> Contents:
        flags = ctx.facts.files.get(paths.KUBELET_FLAGS)
        return {paths.KUBELET_FLAGS: flags and without_redirect(flags)}

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        if isinstance(verdict, Done) and not membership.runs_behind_hub(ctx.facts):
            return verdict
        return Needed(f"{verdict.diff}systemctl restart kubelet\n")

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return to_hub()


class KubeletHealthy(Until):
    """Asks for a write by the restarted kubelet itself.

    Ready proves nothing, nor does the Node's lease: an edge hub renews that even with no kubelet at all.
    """

    name = "kubelet-healthy"
    title = "Wait until the restarted kubelet is healthy"
    what = "the restarted kubelet to reach the API server"
    remedy = "Read `journalctl -u kubelet -u yurthub` on the host, then resume."

    def __init__(self, restarted_by: str) -> None:
        self.after = [restarted_by]
        self.repeats = restarted_by == Redirect.name

    def unmet(self, ctx: Context) -> str:
        if not ctx.has_changed(self.after[0]):
            return ""
        facts, node = ctx.facts, ctx.node_object()
        if not facts.units["kubelet"].active or KUBELET_PORT not in facts.listening:
            return "The kubelet is not up."
        if membership.runs_behind_hub(facts) != membership.is_redirected(facts):
            return f"The kubelet runs with --kubeconfig={facts.kubelet_flags.get('kubeconfig')}."
        if node and last_kubelet_write(ctx.kube, node) < int(facts.changed_at[paths.KUBELET_FLAGS]):
            return "The API server has not heard from it."
        return "" if node and is_ready(node) else "The node is not Ready."


class PutBackIfUnhealthy(Unredirect):
    name = "put-kubelet-back"
    always = True

    def __init__(self) -> None:
        super().__init__()
        self.title = "Put the kubelet back if the node is not healthy"

    def check(self, ctx: Context) -> Verdict:
        is_proven = ctx.rows[KubeletHealthy.name].state == StepState.SUCCEEDED
        redirected_here = paths.KUBELET_FLAGS in ctx.outputs(Redirect.name).get("after", {})
        if is_proven or not redirected_here:
            return Done()
        verdict = super().check(ctx)
        warning = "The node was not seen to be healthy behind YurtHub, so its kubelet was put back."
        return Needed(verdict.diff, warning) if isinstance(verdict, Needed) else verdict

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return []
