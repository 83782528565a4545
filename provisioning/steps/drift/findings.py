"""Finding drift by checking the steps of each aspect, and storing the findings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from nodes import desired
from nodes.models import NodeRole
from provisioning.drift.models import Drift
from provisioning.engine import released_diffs
from provisioning.engine.changes import Change, render
from provisioning.engine.step import Blocked, Needed, Verdict
from provisioning.errors import Failure, Transient
from provisioning.notifications import announcements
from provisioning.steps.base.context import Context, Step
from provisioning.steps.drift import aspects, kubelet
from provisioning.steps.drift.aspects import Aspect, Desired
from provisioning.steps.site_scripts.points import ScriptVersion
from provisioning.steps.site_scripts.step import with_scripts


@dataclass(frozen=True)
class Finding:
    aspect: Aspect
    changes: list[Change]
    diff: str  # masked
    steps: list[str]

    def as_change(self, kind: str) -> Change:
        data, text = [change.data for change in self.changes], f"{self.aspect.title}:\n{self.diff}"
        return Change(kind, self.aspect.name, new=data, says="{note}", note=text)


def find(ctx: Context) -> list[Finding]:
    if not ctx.run.node_id:
        ctx.kube.get("/version")  # fail early, because an unreachable cluster is not drift
        return list(_check_aspects(ctx, aspects.of_cluster(ctx.cluster)))
    if ctx.node.cluster_id is None:
        return []
    chosen = _of_node(ctx)
    # If the host has left the cluster or has no Node, most other aspects would only repeat that finding.
    if ctx.node.role != NodeRole.ETCD:
        if problems := _as_changes(kubelet.Register.name, kubelet.is_joined(ctx)):
            diff = ctx.masker.diff(render(problems))
            return [Finding(chosen[aspects.MEMBERSHIP], problems, diff, [kubelet.Register.name])]
        ctx.node_object()
    return list(_check_aspects(ctx, [one for name, one in chosen.items() if name not in _not_compared(ctx)]))


def find_on_host(ctx: Context) -> list[Finding]:
    """Compare only the aspects that need no API server."""
    chosen = [one for name, one in _of_node(ctx).items() if name in aspects.WITHOUT_API]
    return list(_check_aspects(ctx, chosen))


def _not_compared(ctx: Context) -> tuple[str, ...]:
    """Return the aspects that cannot be compared because the Node is missing. Their findings are kept."""
    readiness = ctx.readiness.get(ctx.run.node_id or 0)
    has_no_node = readiness and readiness.ready is None and ctx.node.cluster_id
    return aspects.NEED_THE_NODE if has_no_node else ()


def _of_node(ctx: Context) -> dict[str, Aspect]:
    return {
        one.name: one for one in aspects.of_node(Desired.of(ctx.node, ctx.cluster, ctx.facts), ctx.cluster)
    }


def _check_aspects(ctx: Context, chosen: list[Aspect]) -> Iterator[Finding]:
    reported: list[Sequence[Change]] = []  # two aspects can have a step in common
    for aspect in chosen:
        scripts = ScriptVersion.of_cluster(ctx.run.cluster_id) if aspect.name == aspects.SCRIPTS else ()
        with ctx.dry_run({}) as foresee:
            verdicts = {
                one.name: _needed(foresee, one)
                for one in with_scripts(aspect.steps, scripts)
                if one.makes_changes and not one.always_runs
            }
        needed = {name: one for name, one in verdicts.items() if one.changes and one.changes not in reported}
        reported += [one.changes for one in needed.values()]
        if needed:
            changes = [change for one in needed.values() for change in one.changes]
            diff = ctx.masker.diff("".join(one.diff for one in needed.values()))
            yield Finding(aspect, changes, diff, list(needed))


def _needed(foresee: Callable[[Step], Verdict], step: Step) -> Needed:
    try:
        verdict = foresee(step)
    except Transient:
        raise
    except Failure as problem:  # for example, an edited file that cannot be parsed
        verdict = Blocked([problem])
    if isinstance(verdict, Blocked):
        return Needed(_as_changes(step.name, verdict.problems))
    return verdict if isinstance(verdict, Needed) else Needed()


def _as_changes(step: str, problems: Iterable[Failure]) -> list[Change]:
    return [Change("blocked", step, one.about, says="{note}", note=str(one)) for one in problems]


def rows_of(ctx: Context) -> QuerySet[Drift]:
    return (
        Drift.objects.filter(node=ctx.run.node_id) if ctx.run.node_id else ctx.cluster.drift.filter(node=None)
    )


def _is_same(ctx: Context, row: Drift, finding: Finding) -> bool:
    if row.aspect != finding.aspect.name:
        return False
    if row.digest:
        return row.digest == ctx.digests.of(*finding.changes)
    is_mentioned = all(released_diffs.mentions(row.diff, change) for change in finding.changes)
    return is_mentioned and set(finding.steps) <= set(row.steps)


def unaccepted(ctx: Context, findings: list[Finding]) -> list[Finding]:
    accepted = list(rows_of(ctx).filter(accepted=True))
    return [one for one in findings if not any(_is_same(ctx, row, one) for row in accepted)]


def store(
    ctx: Context, findings: list[Finding], *, accepted: bool = False, among: Sequence[str] = ()
) -> None:
    """Store the findings. Subscribers are notified of each one once, and again only if it changes."""
    with ctx.lease.fenced():
        rows = [row for row in rows_of(ctx) if not among or row.aspect in among]
        kept = {row.aspect: row for row in rows if any(_is_same(ctx, row, one) for one in findings)}
        stay = {*kept, *_not_compared(ctx)}
        Drift.objects.filter(pk__in=[row.pk for row in rows if row.aspect not in stay]).delete()
        for one in findings:
            fields = {
                "title": one.aspect.title,
                "diff": one.diff,
                "digest": ctx.digests.of(*one.changes),
                "steps": one.steps,
                "seen_at": timezone.now(),
            }
            if row := kept.get(one.aspect.name):
                Drift.objects.filter(pk=row.pk).update(**fields)
                continue
            _, is_new = Drift.objects.get_or_create(  # a concurrent check may have just created the row
                cluster=ctx.cluster,
                node=ctx.run.node,
                aspect=one.aspect.name,
                defaults=fields | {"found_at": timezone.now(), "run": ctx.run},
            )
            if is_new and not accepted:
                announcements.drift_found(ctx.run.node or ctx.cluster, f"{one.aspect.title}.", ctx.run)
        if accepted:
            rows_of(ctx).update(accepted=True)
        if not among:
            subject = ctx.run.node or ctx.cluster
            type(subject).objects.filter(pk=subject.pk).update(checked_at=timezone.now())
            if ctx.run.node_id:
                desired.note_comparison(ctx.node)
