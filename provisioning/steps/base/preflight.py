"""Checks that run before a workflow's first change."""

from collections.abc import Callable, Iterable

from nodes.models import Node
from provisioning.engine.step import Done, Verdict, unless
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.steps.base.context import Context, Step

Inspection = Callable[[Context], Iterable[Failure]]


class Preflight(Step):
    """Runs all of its checks before the first change, and reports every problem that they find."""

    name = "preflight"
    title = "Run preflight checks on the host and the cluster"
    makes_changes = False
    repeats_on_resume = True

    def __init__(self, *inspections: Inspection, warning: Callable[[Context], str] = lambda _: "") -> None:
        self.inspections, self.warning = inspections, warning

    def check(self, ctx: Context) -> Verdict:
        found = {str(problem): problem for inspect in self.inspections for problem in inspect(ctx)}
        problems = list(found.values())
        if problems and all(isinstance(problem, Transient) for problem in problems):
            raise problems[0]
        return unless(problems, Done(self.warning(ctx)))


def at(nodes: Iterable[Node], *inspections: Inspection) -> Inspection:
    """Run the checks on several hosts. An unreachable host is reported as one more problem."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        problems: list[Failure] = []
        for node in nodes:
            with ctx.visiting(node):
                try:
                    for inspection in inspections:
                        problems += inspection(ctx)
                except Failure as problem:
                    problems.append(problem)
        return problems

    return inspect


def only_when(is_due: Callable[[Context], bool], *inspections: Inspection) -> Inspection:
    return lambda ctx: [problem for inspect in inspections if is_due(ctx) for problem in inspect(ctx)]


def as_planned(inspection: Inspection) -> Inspection:
    """Run a check as a plan does, and so with the settings that a later step records."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        with ctx.dry_run(ctx.rows):
            return list(inspection(ctx))

    return inspect


def is_reachable(remedy: str) -> Inspection:
    """Fail without retries if the host is unreachable. That skips the host's remaining checks."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        try:
            ctx.hosts.shell(ctx.node)
        except Unreachable as error:
            raise Failure(error.cause, remedy) from None
        return ()

    return inspect


def each_alone(*inspections: Inspection) -> Inspection:
    """Run the checks even if some cannot finish, such as for a broken file. That becomes one more problem."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        for inspection in inspections:
            try:
                yield from inspection(ctx)
            except Transient:
                raise
            except Failure as problem:
                yield problem

    return inspect


def can_be_planned(*steps: Step) -> Inspection:
    """Report whatever would make these steps' checks fail, such as a broken file or a missing download."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        for step in steps:
            try:
                step.check(ctx)
            except Failure as problem:
                yield problem

    return inspect
