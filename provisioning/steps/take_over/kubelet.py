"""The steps that give a running kubelet kubeadm's files, and prove that its settings are the same."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from nodes.desired import edited
from nodes.models import NodeRole
from provisioning.engine.step import Done, Verdict
from provisioning.engine.step_lists import repeated_on_resume
from provisioning.errors import Failure, PlanOutdated
from provisioning.remote.tunnel import LOOPBACK
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.kubelets import config_file, desired
from provisioning.state.kubelets.base import Contents
from provisioning.state.kubelets.kept_settings import effect_of
from provisioning.state.objects import is_ready
from provisioning.steps.base.changes import restart_kubelet
from provisioning.steps.base.cluster_access import split_endpoint
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files, RestoreFiles
from provisioning.steps.base.kinds import RecordingStep, WaitUntil
from provisioning.steps.node import running_kubelet
from provisioning.steps.node.inventory import Record
from provisioning.steps.node.own_node import find_own_node
from provisioning.steps.openyurt.hub.redirect import KubeletHealthy
from provisioning.steps.settings.health import HealthyAgain
from provisioning.steps.settings.put_back import PutBack
from provisioning.steps.take_over import former_kubelet
from provisioning.steps.take_over.former_kubelet import Takeover


def steps() -> list[Step]:
    files, proof = WriteFiles(), SettingsAreTheSame()
    put_back = PutBack("put-back-settings", "After a failure, put the old files back", [files], unless=proof)
    put_back.afterwards = "The node is as its installer left it."
    return [
        *repeated_on_resume([NoteSettings(), files, KubeletHealthy(files)]),
        proof,
        put_back,
        HealthyAgain(put_back),
        RecordSettings(),
    ]


def can_be_taken_over(ctx: Context) -> Iterator[Failure]:
    if ctx.has_changed(WriteFiles) or not membership.needs_take_over(ctx.facts):
        return
    if not ((node := find_own_node(ctx)) and is_ready(node)):
        yield Failure(f"{ctx.node} is not a Ready node of {ctx.cluster}.", "Fix the node first.")
    else:
        yield from former_kubelet.obstacles(ctx)


def _takeover(ctx: Context) -> Takeover | None:
    if noted := ctx.outputs(NoteSettings):
        return Takeover(**noted)
    return ctx.with_facts(former_kubelet.read) if membership.needs_take_over(ctx.facts) else None


class NoteSettings(RecordingStep[Takeover | None]):
    name = "former-settings"
    title = "Read the settings that the kubelet runs with"
    makes_changes = False

    def read(self, ctx: Context) -> Takeover | None:
        noted = _takeover(ctx)
        if noted and membership.needs_take_over(ctx.facts):  # a resume finds the old files put back
            now = ctx.with_facts(former_kubelet.read)
            if (now.running, now.flags) != (noted.running, noted.flags):
                cause = f"The kubelet's settings on {ctx.node} have changed since this run read them."
                raise PlanOutdated(cause, "Start a new run.")
        return noted

    def record(self, ctx: Context, seen: Takeover | None) -> None:
        if seen:
            ctx.save(**asdict(seen))

    def judge(self, ctx: Context, seen: Takeover | None) -> Verdict:
        if seen is None:
            return Done(report="The kubelet already takes its settings from kubeadm's files.\n")
        return Done(" ".join(self._warnings(ctx, seen)))

    def _warnings(self, ctx: Context, seen: Takeover) -> Iterator[str]:
        node = edited(ctx.node, seen.desired)
        flags = desired.flags(ctx.cluster, node).items()
        lacks_flag = any(
            not config_file.satisfies(name, seen.flags.get(name, ""), one) for name, one in flags
        )
        if lacks_flag or any(
            config_file.not_in_effect(desired.configuration(ctx.cluster, ctx.node), seen.running)
        ):
            yield f"The inventory has kubelet settings that {node} lacks. `configure` applies them."
        server = membership.kubelet_of(ctx.facts).server
        if split_endpoint(server)[0] in LOOPBACK and node.role == NodeRole.WORKER:
            yield (
                f"The kubelet keeps using the proxy at {server}. "
                "Nodeyard does not add new control-plane nodes to that proxy's list."
            )


class WriteFiles(Files):
    name = "kubeadm-files"

    def __init__(self) -> None:
        title = "Give the kubelet its settings through kubeadm's files"
        super().__init__(self.name, title, self._files, script("restart-kubelet"), [restart_kubelet()])

    def _files(self, ctx: Context) -> Contents:
        takeover = _takeover(ctx)
        return takeover.files if takeover else {}

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        restore = RestoreFiles(self.name, saved, self.then)
        restore.title, restore.consequences = "Give the kubelet its former files", self.consequences
        return [restore, KubeletHealthy(restore)]


class SettingsAreTheSame(WaitUntil):
    name = "same-settings"
    title = "Verify that the kubelet runs with the same settings"
    what = "the kubelet to report its configuration"
    remedy = running_kubelet.REMEDY
    depends_on = [WriteFiles]

    def unmet(self, ctx: Context) -> str:
        if not (takeover := _takeover(ctx)):
            return ""
        try:
            running = running_kubelet.configuration(ctx)
        except running_kubelet.NoAnswer as problem:
            return problem.cause
        flags = {
            name: value or takeover.flags.get(name, "") for name, value in ctx.facts.kubelet_flags.items()
        }
        differing = [
            *_differing(effect_of(takeover.running), effect_of(running)),
            *(f"--{one}" for one in _differing(takeover.flags, flags)),
        ]
        if differing:
            raise Failure(
                f"With kubeadm's files, the kubelet on {ctx.node} "
                f"has other values for {', '.join(differing)}.",
                "Nodeyard puts the old files back. Look in `systemctl cat kubelet` on the host "
                "for a drop-in that overrides 10-kubeadm.conf, then start a new run.",
            )
        return ""


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [name for name in sorted(before | after) if before.get(name) != after.get(name)]


class RecordSettings(Record):
    title = "Save the kubelet's settings as the node's desired ones"

    def wanted(self, ctx: Context) -> dict[str, Any]:
        takeover = _takeover(ctx)
        return takeover.desired if takeover else {}
