"""Proving that a node works with its new settings. A node whose settings did not change is left alone."""

from collections.abc import Sequence

from provisioning.engine.step import Done, StepRef, Verdict
from provisioning.errors import Failure, Transient
from provisioning.state import runtime
from provisioning.state.kubelets import config_file, desired
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.node import running_kubelet
from provisioning.steps.node.readiness import NodeReady
from provisioning.steps.node.trial_pod import StartTestPod
from provisioning.steps.openyurt.hub.redirect import KubeletHealthy
from provisioning.steps.settings.kubelet import ApplyKubeletSettings


class KubeletTakesSettings(KubeletHealthy):
    def apply(self, ctx: Context, status: str) -> None:
        remedy = (
            "Nodeyard puts the kubelet's old settings back. "
            "Correct `kubelet_config` or `kubelet_args`, then start a new run."
        )
        try:
            super().apply(ctx, status)
        except Transient:
            raise
        except Failure as problem:
            raise Failure(problem.cause, remedy) from None


class ConfigurationInEffect(WaitUntil):
    """Asks the kubelet itself, because it ignores a field that it does not know, such as a misspelled one."""

    name = "kubelet-config-in-effect"
    title = "Verify the running kubelet's configuration"
    what = "the kubelet to report its configuration"
    remedy = running_kubelet.REMEDY
    depends_on = [ApplyKubeletSettings]

    def unmet(self, ctx: Context) -> str:
        fields = desired.configuration(ctx.cluster, ctx.node)
        if not (fields and ctx.has_changed(ApplyKubeletSettings)):
            return ""
        try:
            running = running_kubelet.configuration(ctx)
        except running_kubelet.NoAnswer as problem:
            return problem.cause
        if problems := " ".join(config_file.not_in_effect(fields, running)):
            cause = f"The kubelet on {ctx.node} has not taken its configuration. {problems}"
            raise Failure(cause, "Correct `kubelet_config`, then start a new run.")
        return ""


class StartTestPodAfter(StartTestPod):
    def __init__(self, changes: Sequence[StepRef]) -> None:
        self.changes = changes

    def verdict(self, ctx: Context) -> Verdict:
        is_due = ctx.will_change(*self.changes) or ctx.has_changed(*self.changes)
        return super().verdict(ctx) if is_due else Done()


class ReadyAfter(NodeReady):
    name = "settings-work"
    title = "Check that the node is Ready with its new settings"

    def __init__(self, changes: Sequence[StepRef]) -> None:
        self.depends_on = changes

    def unmet(self, ctx: Context) -> str:
        if not ctx.has_changed(*self.depends_on):
            return ""
        unit = runtime.of(ctx.facts, ctx.cluster).unit
        is_down = ctx.facts.units[unit].exists and not ctx.facts.units[unit].active
        return f"{unit}.service is not running." if is_down else super().unmet(ctx)


class HealthyAgain(KubeletHealthy):
    """Waits for a node that has its old settings back."""

    always_runs = True

    def __init__(self, put_back: StepRef) -> None:
        super().__init__(put_back, "healthy-again")
        self.title = "After putting the old settings back, wait for the node to be healthy"
