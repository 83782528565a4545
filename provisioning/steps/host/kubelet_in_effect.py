"""The settings that a host's kubelet really has, or will have after a join, from all of their sources."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from nodes.desired import merged
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.remote.sections import read_matching
from provisioning.state import membership
from provisioning.state.kubelets import command_line, config_file, desired
from provisioning.state.kubelets.settings import Settings
from provisioning.state.unit_environment import Sourced, environment_in
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import files_with


def settings(ctx: Context, node: Object | None = None) -> Settings:
    return Settings(membership.kubelet_of(ctx.facts), node, partial(read_matching, ctx.shell))


def arguments_after_join(ctx: Context, from_kubeadm: Mapping[str, str]) -> list[Sourced]:
    unit = command_line.with_standard_drop_in(ctx.facts.units["kubelet"])
    if not unit.exists:  # systemd does not read the drop-ins of a unit that the join has yet to install
        unit = replace(unit, environment=environment_in(ctx.with_facts(_drop_ins)))
    return command_line.after_join(unit, files_with(ctx, unit.environment_files), from_kubeadm)


def _drop_ins(ctx: Context) -> dict[str, str]:
    return read_matching(ctx.shell, [f"{paths.KUBELET_UNIT}.d/*.conf"])


def after_join(ctx: Context, flag: str, kubelet_args: Mapping[str, str] | None = None) -> str | None:
    """Return the value that a setting will have, or None if nothing sets it.

    If `kubelet_args` is None, the node's kubelet_args from the inventory apply.
    """
    requested = desired.arguments(ctx.cluster, ctx.node, kubelet_args)
    if found := command_line.flags_of(arguments_after_join(ctx, requested)).get(flag):
        return found.value
    own = desired.configuration(ctx.cluster, ctx.node)
    return config_file.value_of(flag, merged(kubeadm_config.of_kubelets(ctx), own))
