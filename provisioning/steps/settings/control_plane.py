"""Applying the control plane's arguments: in one node's manifests first, and then in kubeadm-config."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from provisioning.drift.models import ReplacedFlag
from provisioning.engine.changes import Change
from provisioning.engine.masking import hide_secret_settings
from provisioning.engine.step import Done, Needed, StepRef, Verdict, Wait, needs, unless
from provisioning.engine.step_lists import repeated_on_resume
from provisioning.errors import Failure, Unreachable
from provisioning.remote import paths
from provisioning.scripts import script
from provisioning.state import manifest_flags
from provisioning.state.kubelets.base import Contents
from provisioning.state.static_pods import StaticPod
from provisioning.steps.api_server import readiness
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.cluster_access import joined_control_planes
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.diagnosis.cause import last_error
from provisioning.steps.host import manifest_copies
from provisioning.steps.settings.put_back import PutBack

STEADY_SECONDS = 5  # a program may open its port and only then reject a value
GONE_SECONDS = 45  # the kubelet replaces a static pod within half a minute


@dataclass(frozen=True)
class Component:
    program: str
    field: str  # of the cluster in the inventory
    key: str  # in kubeadm's ClusterConfiguration
    port: int

    @property
    def manifest(self) -> str:
        return f"{paths.MANIFESTS}/{self.program}.yaml"

    def desired(self, ctx: Context) -> dict[str, list[str]]:
        return {name: [value] for name, value in getattr(ctx.cluster, self.field).items()}

    def dropped(self, ctx: Context) -> list[ReplacedFlag]:
        """Return the flags that Nodeyard has set, and that the inventory no longer has."""
        rows = ReplacedFlag.objects.filter(cluster=ctx.cluster.pk, program=self.program)
        return list(rows.exclude(name__in=self.desired(ctx)).order_by("name"))

    def manifest_edits(self, ctx: Context) -> dict[str, list[str]]:
        wanted = {one.name: one.values for one in self.dropped(ctx)} | self.desired(ctx)
        text = ctx.facts.files.get(self.manifest)
        return {
            name: values
            for name, values in sorted(wanted.items())
            if text and manifest_flags.values_of(text, name) != values
        }

    def stored_values(self, configuration: dict[str, Any], name: str) -> list[str]:
        return [
            value
            for flag, value in kubeadm_config.extra_arguments(configuration.get(self.key))
            if flag == name
        ]


COMPONENTS = (
    Component("kube-apiserver", "api_server_args", "apiServer", 6443),
    Component("kube-controller-manager", "controller_manager_args", "controllerManager", 10257),
    Component("kube-scheduler", "scheduler_args", "scheduler", 10259),
)


def steps() -> list[Step]:
    edit = EditManifests()
    proof = ComponentsRun(
        edit, "control-plane-works", "Wait for the control plane to run with its new arguments"
    )
    title = "After a failure, put the control plane's old arguments back"
    put_back = PutBack("put-back-control-plane-args", title, [edit], unless=proof)
    again = ComponentsRun(
        put_back, "control-plane-again", "Wait for the control plane to run with its old arguments"
    )
    again.always_runs = True
    return [*repeated_on_resume([edit]), proof, put_back, again, StoreArguments(), ForgetDropped()]


def _change(kind: str, place: str, name: str, old: list[str], new: list[str]) -> Change:
    lines = (f"\n{sign} --{name}={value}" for sign, values in (("-", old), ("+", new)) for value in values)
    note = hide_secret_settings("".join(lines))
    return Change(kind, f"--{name} of {place}", old, new, says="Change {target}:{note}", note=note)


class EditManifests(Files):
    name = "control-plane-args"

    def __init__(self) -> None:
        super().__init__(self.name, "Set the control plane's arguments", self._files)

    def _files(self, ctx: Context) -> Contents:
        edited = (one for one in COMPONENTS if one.manifest_edits(ctx))
        return {
            one.manifest: manifest_flags.edited(ctx.facts.files[one.manifest], one.manifest_edits(ctx))
            for one in edited
        }

    def check(self, ctx: Context) -> Verdict:
        changes = [
            _change(
                "set-flag",
                one.program,
                name,
                manifest_flags.values_of(ctx.facts.files[one.manifest], name),
                values,
            )
            for one in COMPONENTS
            for name, values in one.manifest_edits(ctx).items()
        ]
        if not changes:
            return Done()
        report = (
            "The kubelet restarts these components. With one control-plane node, they are down meanwhile.\n"
        )
        return unless([*manifest_copies.problems(ctx), *self._unusual(ctx)], Needed(changes, report=report))

    def _unusual(self, ctx: Context) -> Iterator[Failure]:
        for one in COMPONENTS:
            flags = StaticPod.parse(self._files(ctx).get(one.manifest) or "").flags
            if any(
                flags.get(name) != next(reversed(values), None)
                for name, values in one.manifest_edits(ctx).items()
            ):
                yield Failure(
                    f"Nodeyard cannot edit the flags in {one.manifest} on {ctx.node}.",
                    "Write each flag on a line of its own, as `- --name=value`.",
                )

    def apply(self, ctx: Context) -> None:
        if paths.API_SERVER_MANIFEST in self._files(ctx):
            readiness.wait_until_safe_to_restart(ctx)
        configuration = kubeadm_config.read(ctx.kube)
        for one in COMPONENTS:
            for name in one.manifest_edits(ctx):
                values = manifest_flags.values_of(ctx.facts.files[one.manifest], name)
                before = {"values": values, "was_stored": bool(one.stored_values(configuration, name))}
                with ctx.lease.fenced():
                    ReplacedFlag.objects.get_or_create(
                        cluster=ctx.cluster, program=one.program, name=name, defaults=before
                    )
        super().apply(ctx)


class ComponentsRun(Step):
    """Waits until each program whose manifest was written has run steadily with that manifest's flags."""

    makes_changes = False

    def __init__(self, after: StepRef, name: str, title: str) -> None:
        self.after, self.depends_on, self.name, self.title = after, [after], name, title

    def check(self, ctx: Context) -> Verdict:
        written = [one for one in COMPONENTS if one.manifest in ctx.outputs(self.after).get("after", ())]
        state = next(
            filter(None, (_problem(ctx, one) for one in written)), ("steady", None, "It has just started.")
        )
        is_steady = state[0] == "steady" and self._lasted(ctx, "steady") >= STEADY_SECONDS
        return Done() if not written or is_steady else Needed(found=state)

    def _lasted(self, ctx: Context, state: str) -> float:
        attempt, seen, since = ctx.saved.get("since", (0, "", 0))
        return time.time() - since if (attempt, seen) == (ctx.attempt.pk, state) else 0

    def apply(self, ctx: Context, state: str, component: Component | None, status: str) -> None:
        if not (lasted := self._lasted(ctx, state)):
            ctx.save(since=[ctx.attempt.pk, state, time.time()])
        if component and state == "gone" and lasted > GONE_SECONDS and not self.always_runs:
            log = ctx.shell.read(script("static-pod-log", program=component.program)).decode(errors="replace")
            cause = f"{component.program} on {ctx.node} does not start, and says: {last_error(log)}."
            raise Failure(cause, f"Correct the cluster's `{component.field}`, then start a new run.")
        raise Wait(
            f"the control plane on {ctx.node} to restart", ctx.timeout, readiness.REMEDY, status=status
        )


def _problem(ctx: Context, component: Component) -> tuple[str, Component, str] | None:
    program, wanted = component.program, StaticPod.parse(ctx.facts.files.get(component.manifest, "")).flags
    running = readiness.running_flags(ctx, program)
    literal = {name: value for name, value in wanted.items() if "$(" not in value}
    if running and (running.keys() != wanted.keys() or not literal.items() <= running.items()):
        return "old", component, f"{program} still runs with its earlier flags."
    if int(wanted.get("secure-port", component.port)) not in ctx.facts.listening:
        return "gone", component, f"{program} is not listening."
    reason = readiness.why_not_ready(ctx) if component.manifest == paths.API_SERVER_MANIFEST else ""
    return ("starting", component, reason) if reason else None


class StoreArguments(Step):
    """Updates kubeadm-config, from which upgrades and new control-plane nodes take their arguments."""

    name = "stored-control-plane-args"
    title = "Store the control plane's arguments in kubeadm-config"
    shared_by_batch = irreversible = True

    def _edits(self, ctx: Context) -> Iterator[tuple[Component, str, list[str], list[str]]]:
        wanted = {
            one: {flag.name: flag.values * flag.was_stored for flag in one.dropped(ctx)} | one.desired(ctx)
            for one in COMPONENTS
        }
        configuration = kubeadm_config.read(ctx.kube) if any(wanted.values()) else {}
        for one, flags in wanted.items():
            for name, values in sorted(flags.items()):
                if (old := one.stored_values(configuration, name)) != values:
                    yield one, name, old, values

    def check(self, ctx: Context) -> Verdict:
        return needs(
            _change("set-kubeadm-config", f"{one.key} in kubeadm-config", name, old, new)
            for one, name, old, new in self._edits(ctx)
        )

    def apply(self, ctx: Context) -> None:
        def edit(configuration: dict[str, Any]) -> dict[str, Any]:
            for one, name, _, values in self._edits(ctx):
                section, version = configuration.get(one.key), configuration["apiVersion"]
                configuration[one.key] = kubeadm_config.with_arguments(section, {name: values}, version)
            return configuration

        kubeadm_config.update(ctx.kube, edit)


class ForgetDropped(RecordingStep[list[ReplacedFlag]]):
    """Once every control plane has a flag's old value again, that flag is no longer Nodeyard's."""

    name = "forget-control-plane-args"
    title = "Record which of the control plane's arguments Nodeyard manages"
    makes_changes = False

    def read(self, ctx: Context) -> list[ReplacedFlag]:
        dropped = [(one, flag) for one in COMPONENTS for flag in one.dropped(ctx)]
        with suppress(Unreachable):
            hosts = (
                [ctx.facts_of(node).files for node in joined_control_planes(ctx.cluster)] if dropped else []
            )
            return [
                flag
                for one, flag in dropped
                if all(
                    manifest_flags.values_of(files.get(one.manifest, ""), flag.name) == flag.values
                    for files in hosts
                )
            ]
        return []

    def record(self, ctx: Context, seen: list[ReplacedFlag]) -> None:
        if seen:
            with ctx.lease.fenced():
                ReplacedFlag.objects.filter(pk__in=[one.pk for one in seen]).delete()
