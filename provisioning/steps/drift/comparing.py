"""Asking each aspect's steps what they would change, and keeping the answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from controlplane.audit.events import record
from nodes.models import NodeRole
from provisioning.engine.runner import MAX_DIFF
from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure, Transient
from provisioning.steps.context import Context, Step
from provisioning.steps.drift import aspects, kubelet
from provisioning.steps.drift.aspects import Aspect, Desired
from provisioning.steps.drift.reaching import is_passed_over, other_run
from provisioning.watch.models import Drift
from provisioning.webhooks import announcements


@dataclass(frozen=True)
class Finding:
    aspect: Aspect
    diff: str
    steps: list[str]

    def __str__(self) -> str:
        return f"{self.aspect.title}:\n{self.diff}"


def find(ctx: Context) -> list[Finding]:
    if not ctx.run.node_id:
        ctx.kube.get("/version")  # that the cluster cannot be asked is no drift
        return list(_ask(ctx, aspects.of_cluster(ctx.cluster)))
    if ctx.node.cluster_id is None:
        return []
    chosen = _of_node(ctx)
    # If it has left, or has no Node, much else would only say so again.
    if ctx.node.role != NodeRole.ETCD:
        if problems := "".join(f"{problem}\n" for problem in kubelet.is_joined(ctx)):
            return [Finding(chosen[aspects.MEMBERSHIP], ctx.masker.text(problems), [kubelet.Register.name])]
        if ctx.node_object() is None:
            del chosen["labels"]
            chosen.pop(aspects.WIRING, None)
    return list(_ask(ctx, list(chosen.values())))


def _of_node(ctx: Context) -> dict[str, Aspect]:
    return {
        one.name: one for one in aspects.of_node(Desired.of(ctx.node, ctx.cluster, ctx.facts), ctx.cluster)
    }


def _ask(ctx: Context, chosen: list[Aspect]) -> Iterator[Finding]:
    said: set[str] = set()
    for aspect in chosen:
        with ctx.pretending({}) as foresee:
            diffs = {
                step.name: _diff(foresee, step) for step in aspect.steps if step.changes and not step.always
            }
        diffs = {name: diff for name, diff in diffs.items() if diff and diff not in said}
        said |= set(diffs.values())
        if diffs:
            yield Finding(aspect, ctx.masker.text("".join(diffs.values()))[:MAX_DIFF], list(diffs))


def _diff(foresee: Callable[[Step], Verdict], step: Step) -> str:
    try:
        verdict = foresee(step)
    except Transient:
        raise
    except Failure as problem:  # such as a file that has been edited beyond reading
        return f"{problem}\n"
    if isinstance(verdict, Blocked):
        return "".join(f"{problem}\n" for problem in verdict.problems)
    return verdict.diff if isinstance(verdict, Needed) else ""


def _rows(ctx: Context) -> QuerySet[Drift]:
    return (
        Drift.objects.filter(node=ctx.run.node_id) if ctx.run.node_id else ctx.cluster.drift.filter(node=None)
    )


def unaccepted(ctx: Context, findings: list[Finding]) -> list[Finding]:
    accepted = set(_rows(ctx).filter(accepted=True).values_list("aspect", "diff"))
    return [one for one in findings if (one.aspect.name, one.diff) not in accepted]


def store(
    ctx: Context, findings: list[Finding], *, accepted: bool = False, among: Sequence[str] = ()
) -> None:
    """Subscribers hear of each finding once, until its diff changes."""
    with ctx.lease.fenced():
        known = {(row.aspect, row.diff): row.pk for row in _rows(ctx) if not among or row.aspect in among}
        found = {(one.aspect.name, one.diff): one for one in findings}
        Drift.objects.filter(pk__in=[pk for key, pk in known.items() if key not in found]).delete()
        for one in (one for key, one in found.items() if key not in known):
            fields = {
                "title": one.aspect.title,
                "diff": one.diff,
                "steps": one.steps,
                "found_at": timezone.now(),
            }
            _, is_new = Drift.objects.get_or_create(  # another check may be a moment ahead
                cluster=ctx.cluster,
                node=ctx.run.node,
                aspect=one.aspect.name,
                defaults=fields | {"run": ctx.run},
            )
            if is_new and not accepted:
                announcements.drift_found(ctx.run.node or ctx.cluster, f"{one.aspect.title}.", ctx.run)
        if accepted:
            _rows(ctx).update(accepted=True)


class Compare(Step):
    name = "compare"
    title = "Compare it with what is desired"

    def check(self, ctx: Context) -> Verdict:
        if is_passed_over(ctx):
            return Done()
        try:
            findings = find(ctx)
        except Transient as error:
            raise self._without_api(ctx) or error from None
        if run := other_run(ctx):
            return Done(f"{ctx.run.subject} was not checked, because of {run}.")
        drift = unaccepted(ctx, findings)
        if not ctx.planning:
            store(ctx, findings)
        return Needed("\n".join(map(str, drift))) if drift else Done()

    def _without_api(self, ctx: Context) -> Transient | None:
        """What the host alone shows may be why the API is down."""
        if ctx.planning or not ctx.run.node_id or other_run(ctx):
            return None
        findings = list(
            _ask(ctx, [one for name, one in _of_node(ctx).items() if name in aspects.WITHOUT_API])
        )
        store(ctx, findings, among=aspects.WITHOUT_API)
        if not (ctx.run.only_reads and (drift := unaccepted(ctx, findings))):
            return None
        cause = f"The cluster does not answer, and {ctx.node} has drifted. {drift[0].aspect.title}."
        return Transient(cause, "Run `repair` on it with host_only.")


class CompareAgain(Compare):
    """After a repair."""

    changes = False
    repeats = True

    def check(self, ctx: Context) -> Verdict:
        if ctx.planning:
            return Done()
        ctx.forget_facts()
        left = super().check(ctx).diff
        return Done(left and f"{ctx.run.subject} still differs from what is desired.", left)


class Accept(Step):
    name = "accept"
    title = "Accept what is there as desired"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        self.findings = find(ctx)
        self.drift = unaccepted(ctx, self.findings)
        if not (self.drift or ctx.planning):
            store(ctx, self.findings)
        preface = "No host is changed. What a repair would do is no longer wanted:\n\n"
        return Needed(preface + "\n".join(map(str, self.drift))) if self.drift else Done()

    def apply(self, ctx: Context) -> None:
        for finding in self.drift:
            if finding.aspect.accept:
                finding.aspect.accept(ctx)
        with ctx.lease.fenced():
            accepted = {one.aspect.name: one.diff for one in self.drift}
            record(ctx.run.actor, "drift.accept", ctx.run.node or ctx.cluster, after=accepted)
        store(ctx, find(ctx), accepted=True)
