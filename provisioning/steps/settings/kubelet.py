"""Applying a joined kubelet's desired flags and KubeletConfiguration."""

from collections.abc import Iterator

from nodes.models import NodeRole
from provisioning.drift import applied
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.state import membership
from provisioning.state.kubelets import command_line, config_file, desired, flags_file
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.changes import edit_file, restart_kubelet
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files
from provisioning.steps.host import kubelet_drop_in, kubelet_in_effect
from provisioning.steps.kubeadm import kubelet_preflight
from provisioning.steps.node import kubelet_settings
from provisioning.steps.node.kubelet_settings import as_flag

DROP_IN = paths.KUBELET_CONFIG_DROP_IN


def _drop_in(ctx: Context) -> str | None:
    return None if kubelet_settings.is_k3s_server(ctx) else desired.drop_in(ctx.cluster, ctx.node)


def _flag_edits(ctx: Context) -> dict[str, str | None]:
    """Return the flags to write, and None for each flag to remove. A value in effect needs no flag."""
    wanted, own = kubelet_settings.desired(ctx), membership.kubelet_of(ctx.facts).own_flags()
    ours = applied.of(ctx.node).kubelet_flags
    names = {change.target for change in kubelet_settings.differences(ctx, wanted)}
    names |= {
        name for name in wanted if name in own and not config_file.satisfies(name, own[name], wanted[name])
    }
    names |= {name for name in ours if name in own}
    if ctx.facts.files.get(DROP_IN) != _drop_in(ctx):  # the old drop-in may be what satisfies an argument
        names |= desired.arguments(ctx.cluster, ctx.node).keys()
    return {name: wanted.get(name) for name in sorted(names) if own.get(name) != wanted.get(name)}


def differences(ctx: Context) -> list[Change]:
    """Return what is not as desired, in the kubelet's files or in the running kubelet."""
    kubelet, edits = membership.kubelet_of(ctx.facts), _flag_edits(ctx)
    changes = list(kubelet_settings.differences(ctx, kubelet_settings.desired(ctx)))
    for name in sorted(edits.keys() - {change.target for change in changes}):
        old, new = kubelet.own_flags().get(name), edits[name]
        says = "Remove the kubelet's flag {note}." if new is None else "Give the kubelet the flag {note}."
        note = as_flag(name, (old or "") if new is None else new)
        changes.append(Change("kubelet-flag", name, old, new, says=says, note=note))
    found, unit = ctx.facts.files.get(DROP_IN), ctx.facts.units[kubelet.unit]
    if found != _drop_in(ctx):
        changes.append(edit_file(DROP_IN, found, _drop_in(ctx)))
    elif found and unit.active and int(ctx.facts.changed_at[DROP_IN]) > unit.started_at:
        changes.append(
            Change("unread-file", DROP_IN, says="The kubelet started before {target} was written.")
        )
    return changes


def obstacles(ctx: Context) -> list[Failure]:
    """Return the reasons why the differences cannot be removed in place."""
    if not (changes := differences(ctx)):
        return []
    if kubelet_settings.is_k3s_server(ctx):
        remedy = f"Add the settings to the k3s configuration on {ctx.node}, and restart k3s."
        return [Failure("Nodeyard does not change k3s servers.", remedy)]
    is_k3s = membership.kubelet_of(ctx.facts).is_k3s
    is_kubeadms = flags_file.is_editable(ctx.facts.files.get(paths.KUBELET_FLAGS, ""))
    if not is_k3s and (membership.needs_take_over(ctx.facts) or not is_kubeadms):
        cause = f"The kubelet on {ctx.node} does not take its flags from {paths.KUBELET_FLAGS}."
        is_foreign = membership.needs_take_over(ctx.facts)
        return [
            Failure(cause, membership.take_over(ctx.node) if is_foreign else "Put that file back as it was.")
        ]
    return [
        *_fixed_at_join(
            ctx, {change.target for change in changes if change.kind == kubelet_settings.DIFFERS}
        ),
        *(_drop_in_is_not_read(ctx) if _drop_in(ctx) else ()),
        *(() if is_k3s else _command_line_problems(ctx)),
    ]


def _fixed_at_join(ctx: Context, differing: set[str]) -> Iterator[Failure]:
    remedy = f"Correct the inventory, or run `reset` on {ctx.node} and then `join`."
    if "provider-id" in differing and (ctx.node_object() or {}).get("spec", {}).get("providerID"):
        yield Failure("Kubernetes does not let a Node's provider ID change.", remedy)
    if "node-ip" in differing and ctx.node.role != NodeRole.WORKER:
        yield Failure(
            "A control-plane node's IP is in its certificates and in etcd, and cannot change.", remedy
        )


def _drop_in_is_not_read(ctx: Context) -> Iterator[Failure]:
    if problem := kubelet_drop_in.too_old(ctx):
        yield problem
    kubelet, flag = membership.kubelet_of(ctx.facts), desired.CONFIG_FOLDER_FLAG
    folders = (kubelet_in_effect.settings(ctx).value_of(flag), kubelet_settings.desired(ctx)[flag])
    if other := next((one for one in folders if one and one.rstrip("/") != paths.KUBELET_CONFIG_FOLDER), ""):
        yield Failure(
            f"The kubelet on {ctx.node} reads its drop-ins from {other}.",
            f"Move them to {paths.KUBELET_CONFIG_FOLDER} and change --{flag}, or use `kubelet_args` instead.",
        )
    fields = desired.configuration(ctx.cluster, ctx.node)
    elsewhere = {
        name: value for name, value in ctx.facts.kubelet_flags.items() if name not in kubelet.own_flags()
    }
    for name, value in (elsewhere | _flags_afterwards(ctx)).items():
        wanted = config_file.value_of(name, fields)
        if wanted is not None and name != "feature-gates" and not config_file.satisfies(name, value, wanted):
            yield Failure(
                f"The kubelet's flag {as_flag(name, value)} would override the value in `kubelet_config`.",
                "Remove the flag, or set the value in `kubelet_args` instead.",
            )


def _flags_afterwards(ctx: Context) -> dict[str, str]:
    flags = membership.kubelet_of(ctx.facts).own_flags() | _flag_edits(ctx)
    return {name: value for name, value in flags.items() if value is not None}


def _command_line_problems(ctx: Context) -> Iterator[Failure]:
    flags, wanted = _flags_afterwards(ctx), kubelet_settings.desired(ctx)
    arguments = kubelet_in_effect.arguments_after_join(ctx, flags)
    written = {name: value for name, value in wanted.items() if name in flags}
    yield from kubelet_preflight.overridden(ctx, written, command_line.flags_of(arguments))
    yield from kubelet_preflight.rejected(ctx, arguments) if _flag_edits(ctx) else ()


class ApplyKubeletSettings(Files):
    """With `skips_obstacles`, it leaves a difference that it cannot remove to the step that reports it."""

    name = "apply-kubelet-settings"

    def __init__(self, *, skips_obstacles: bool) -> None:
        self.skips_obstacles = skips_obstacles
        title = "Apply the kubelet's settings"
        super().__init__(self.name, title, self._files, lambda ctx: membership.kubelet_of(ctx.facts).restart)

    def _files(self, ctx: Context) -> Contents:
        edits = _flag_edits(ctx)
        return {
            DROP_IN: _drop_in(ctx),
            **(membership.kubelet_of(ctx.facts).with_flags(edits) if edits else {}),
        }

    def check(self, ctx: Context) -> Verdict:
        changes = differences(ctx)
        if not (changes or ctx.last_command_failed):
            return Done()
        if problems := obstacles(ctx):
            return Done() if self.skips_obstacles else Blocked(problems)
        return Needed([*changes, restart_kubelet(membership.kubelet_of(ctx.facts).unit)])
