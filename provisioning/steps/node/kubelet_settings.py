"""Checking that the inventory's kubelet settings are in effect."""

from collections.abc import Iterator, Mapping

from nodes.models import Cluster, NodeRole
from provisioning.engine.changes import Change
from provisioning.engine.masking import hide_secret_settings
from provisioning.engine.step import Done, Verdict, unless
from provisioning.errors import Failure
from provisioning.state import membership
from provisioning.state.kubelets.desired import flags
from provisioning.state.registration import Registration
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.base.step_groups import JoinsCluster
from provisioning.steps.host import kubelet_in_effect
from provisioning.steps.node.node_identity import identity

NAME = "kubelet-settings"
DIFFERS = "kubelet-setting"


def desired(ctx: Context, requested: Registration | None = None) -> dict[str, str]:
    """Return the desired values by flag name.

    The cluster's values do not apply to a k3s server, because Nodeyard does not join servers.
    """
    return flags(Cluster() if is_k3s_server(ctx) else ctx.cluster, ctx.node, requested)


def differences(ctx: Context, wanted: Mapping[str, str]) -> Iterator[Change]:
    """Yield a change for each setting that is not in effect. Its `old` is the value that was found."""
    if not wanted:
        return
    settings = kubelet_in_effect.settings(ctx, ctx.node_object())
    for name, value in sorted(wanted.items()):
        path = settings.unread_file(name)
        if not settings.has(name, value):
            found = settings.value_of(name)
            has = "does not set it" if found is None else f"has {as_flag(name, found)}"
            holder = f"{path}, which the kubelet has not read yet," if path else "the kubelet"
            note = f"{as_flag(name, value)} is desired, but {holder} {has}."
            yield Change(DIFFERS, name, found, value, says="{note}", note=note)
        elif path:
            note = (
                f"{as_flag(name, value)} is in {path}, but the kubelet started before that file was written."
            )
            yield Change(
                "unread-kubelet-setting", name, new=value, says="{note} Restart the kubelet.", note=note
            )


def as_flag(name: str, value: str) -> str:
    return hide_secret_settings(f"--{name}={value}")


def is_k3s_server(ctx: Context) -> bool:
    return ctx.cluster.is_k3s and ctx.node.role == NodeRole.CONTROL_PLANE


def _problem(ctx: Context, registration: Registration) -> str:
    return " ".join(str(one).strip() for one in differences(ctx, desired(ctx, registration)))


def are_in_effect_if_joined(registration: Registration) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        is_resumed = ctx.has_changed(JoinsCluster)
        if is_resumed or not membership.has_finished_joining(ctx.facts) or any(identity(ctx)):
            return
        if problem := _problem(ctx, registration):
            yield Failure(
                f"{ctx.node} has already joined with different kubelet settings. {problem}",
                f"Run `configure` on {ctx.node} to apply the settings.",
            )

    return inspect


class Verify(Step):
    """Verifies the settings after a join, because files on the host can override the join's flags."""

    name = NAME
    title = "Verify the kubelet's settings"
    makes_changes = False

    def __init__(self, registration: Registration) -> None:
        self.registration = registration

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(JoinsCluster) or not (problem := _problem(ctx, self.registration)):
            return Done()
        remedy = (
            "Remove whatever overrides the settings on the host, such as KUBELET_EXTRA_ARGS in "
            "/etc/default/kubelet, and restart the kubelet. "
            "Then resume the run, and run `accept-drift` to keep that edit."
        )
        cause = f"{ctx.node} has joined, but some kubelet settings are not in effect. {problem}"
        return unless([Failure(cause, remedy)])
