"""Preflight checks of the command line that the kubelet will really have after a join."""

import shlex
from collections.abc import Iterator, Mapping

from provisioning.engine.masking import hide_secret_settings
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.shell import error_summary
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.kubelets import command_line, config_file, desired
from provisioning.state.kubelets.old_wirings import restored_drop_ins
from provisioning.state.registration import Registration
from provisioning.state.unit_environment import IN_UNIT, Sourced
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import missing_paths
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.host import kubelet_in_effect
from provisioning.steps.kubeadm.host_registration import for_host
from provisioning.steps.kubeadm.join_configuration import kubelet_flags

ADDED_TOGETHER = ("node-labels", "feature-gates")  # the kubelet merges the values of these flags


def will_start_as_requested(registration: Registration) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        if membership.is_joined(ctx.facts):
            return
        completed = for_host(ctx, registration)
        own = kubelet_flags(ctx.cluster, completed) | {"hostname-override": ctx.node.kubernetes_name}
        arguments = kubelet_in_effect.arguments_after_join(ctx, own)
        # The join itself repairs the drop-ins that OpenYurt's reset command leaves behind.
        of_unit = {} if restored_drop_ins(ctx.facts.files) else command_line.OF_THE_UNIT
        yield from overridden(ctx, own | of_unit, command_line.flags_of(arguments))
        if desired.arguments(ctx.cluster, ctx.node, registration.kubelet_args) or len(arguments) > len(
            own
        ) + len(of_unit):
            yield from rejected(ctx, arguments)
        yield from _without_resolv_conf(ctx, completed)

    return inspect


def _place(source: str) -> str:
    return "the kubelet's systemd unit (see `systemctl cat kubelet`)" if source == IN_UNIT else source


def overridden(ctx: Context, wanted: Mapping[str, str], found: Mapping[str, Sourced]) -> Iterator[Failure]:
    for name, value in wanted.items():
        winner = found.get(name)
        if name in ADDED_TOGETHER or (winner and config_file.satisfies(name, winner.value, value)):
            continue
        needed = hide_secret_settings(f"--{name}={value}")
        if winner is None:
            yield Failure(
                f"The systemd unit of the kubelet on {ctx.node} would not pass {needed} to the kubelet.",
                "Restore kubeadm's drop-in, 10-kubeadm.conf. `systemctl cat kubelet` shows the unit's files.",
            )
        else:
            yield Failure(
                f"On {ctx.node}, "
                f"{_place(winner.source)} sets {hide_secret_settings(f'--{name}={winner.value}')}, "
                f"which would override {needed}.",
                "Remove the flag there.",
            )


def rejected(ctx: Context, arguments: list[Sourced]) -> Iterator[Failure]:
    if "kubelet" not in ctx.facts.versions:
        return
    words = shlex.join(word.value for word in arguments)
    result = ctx.shell.run(script("kubelet-accepts", kubelet=ctx.facts.programs["kubelet"], arguments=words))
    if result.status:
        said = error_summary(result.output.decode(errors="replace").partition("Usage:")[0]).rpartition(
            "err="
        )[2]
        named = (word.source for word in arguments if word.value.partition("=")[0] in said.strip('"').split())
        source = next(named, None)
        is_requested = source == paths.KUBELET_FLAGS
        place = "its flags" if source is None else "kubelet_args" if is_requested else _place(source)
        yield Failure(f"The kubelet on {ctx.node} would not start: {said}.", f"Correct {place}.")


def _without_resolv_conf(ctx: Context, registration: Registration) -> Iterator[Failure]:
    path = kubelet_in_effect.after_join(ctx, "resolv-conf", registration.kubelet_args)
    path = paths.RESOLV_CONF if path is None else path
    if path and path not in ctx.facts.changed_at and missing_paths(ctx.shell, [path]):
        yield Failure(
            f"{ctx.node} has no {path}, which the kubelet reads to give every pod its DNS settings.",
            "Create that file, or set resolv-conf in the node's kubelet_args to a file that the host has.",
        )
