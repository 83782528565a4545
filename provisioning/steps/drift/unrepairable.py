"""Differences that `check` reports, but that `repair` cannot fix."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, StepRef, Verdict
from provisioning.errors import Failure
from provisioning.state.objects import is_ready
from provisioning.steps.base.context import Context, Step
from provisioning.steps.diagnosis import explain
from provisioning.steps.drift.kubelet import KubeletFiles
from provisioning.steps.host import egress, manifest_copies, overrides
from provisioning.steps.node import kubelet_settings
from provisioning.steps.node.trial_pod import StartTestPod
from provisioning.steps.openyurt import openyurt_settings
from provisioning.steps.settings import kubelet


class Unrepairable(Step):
    """Reports a difference, and has no `apply`.

    The finding is deleted when a run that has a step with this `name` succeeds.
    """

    def __init__(
        self,
        name: str,
        title: str,
        differences: Callable[[Context], Iterable[Change]],
        remedy: Callable[[Context], str],
        may_be_fixed_by: Sequence[StepRef] = (),
    ) -> None:
        self.name, self.title, self.differences, self.remedy = name, title, differences, remedy
        self.may_be_fixed_by = may_be_fixed_by

    def check(self, ctx: Context) -> Verdict:
        changes = list(self.differences(ctx))
        return (
            Needed(changes, report=f"`repair` cannot fix this. {self.remedy(ctx)}\n") if changes else Done()
        )


class WarnOfUnrepairable(Step):
    """Replaces an `Unrepairable` step in `repair` with a warning, so that everything else is still fixed."""

    makes_changes = False

    def __init__(self, step: Unrepairable) -> None:
        self.step = step
        self.name, self.title = f"warn-{step.name}", step.title

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(*self.step.may_be_fixed_by) or not (left := self.step.check(ctx)).changes:
            return Done()
        return Done(f"`repair` cannot fix a difference on {ctx.node}. {self.step.remedy(ctx)}", left.diff)


def for_repair(steps: Iterable[Step]) -> list[Step]:
    fixes = [step for step in steps if not isinstance(step, PodsCannotStart)]
    return [WarnOfUnrepairable(step) if isinstance(step, Unrepairable) else step for step in fixes]


def of_kubelet() -> Step:
    return Unrepairable(
        kubelet_settings.NAME,
        "Look for kubelet settings that cannot be applied",
        lambda ctx: kubelet.differences(ctx) if kubelet.obstacles(ctx) else (),
        lambda ctx: " ".join(map(str, kubelet.obstacles(ctx))),
        [KubeletFiles],
    )


def of_foreign_hub() -> Step:
    return Unrepairable(
        openyurt_settings.CONVERTING_STEP,
        "Look for OpenYurt settings that are not in effect",
        openyurt_settings.differences,
        openyurt_settings.remedy,
    )


def of_mirrors() -> Step:
    remedy = (
        "Nodeyard never edits a mirror configuration file that it does not manage. "
        "Add the mirror to that file, or delete the file and run `repair`."
    )
    return Unrepairable(
        "overridden-mirrors",
        "Look for registry mirrors that another file overrides",
        _overridden_mirrors,
        lambda _: remedy,
    )


def _overridden_mirrors(ctx: Context) -> Iterator[Change]:
    says = "The mirror {new} of {target} is not in use, because the unmanaged file {old} overrides it."
    for registry, url, path in egress.overridden_mirrors(ctx):
        yield Change("overridden-mirror", registry, path, url, says=says)


def _as_changes(kind: str, problems: Iterable[Failure]) -> Iterator[Change]:
    return (Change(kind, new=problem.about, says="{note}", note=str(problem)) for problem in problems)


def of_overrides(*, is_k3s: bool) -> Step:
    def differences(ctx: Context) -> Iterator[Change]:
        finders = (overrides.of_sysctls, overrides.of_proxy) if is_k3s else (overrides.find,)
        return _as_changes("override", (one for find in finders for one in find(ctx)))

    title = "Look for files that override a required setting"
    return Unrepairable("overrides", title, differences, lambda _: "Nodeyard does not edit those files.")


def of_manifest_copies() -> Step:
    return Unrepairable(
        "manifest-copies",
        "Look for copies of static pod manifests",
        lambda ctx: _as_changes("manifest-copy", manifest_copies.problems(ctx)),
        lambda _: "Nodeyard cannot tell which of the two files is wanted.",
    )


class PodsCannotStart(Step):
    """Reports why a Ready node cannot start pods. A later test pod that starts deletes the finding."""

    name = StartTestPod.name
    title = "Look for reasons why pods cannot start"

    def check(self, ctx: Context) -> Verdict:
        node = ctx.node_object()
        cause = explain.first_cause(ctx, node, explain.NO_PODS) if node and is_ready(node) else None
        if cause is None:
            return Done()
        change = Change(
            "cannot-start-pods", cause.kind, says="{note}", note=f"{cause.sentence} {cause.remedy}"
        )
        return Needed([change], report=cause.evidence)
