"""What a step is: `check` reads, `apply` changes, and `undo` says which steps would take that back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from nodes.models import Node
from provisioning.engine.changes import UNCHECKED, Change, render
from provisioning.errors import Failure

if TYPE_CHECKING:
    from provisioning.engine.context import Context

C = TypeVar("C", bound="Context")


@dataclass(frozen=True)
class Done:
    name: ClassVar[str] = "done"
    warning: str = ""
    report: str = ""  # what it found, where a plan's reader needs to know that
    changes: Sequence[Change] = ()  # that later steps make, if only this step can foresee them

    @property
    def diff(self) -> str:
        return self.report + render(self.changes)


@dataclass(frozen=True)
class Needed:
    name: ClassVar[str] = "needed"
    changes: Sequence[Change] = ()  # none, for a step that only waits
    warning: str = ""
    report: str = ""  # what else a plan's reader needs to know; it is not compared

    @property
    def diff(self) -> str:
        return render(self.changes) + self.report


@dataclass(frozen=True)
class Blocked:
    name: ClassVar[str] = "blocked"
    changes: ClassVar[Sequence[Change]] = ()
    diff: ClassVar[str] = ""
    warning: ClassVar[str] = ""
    problems: Sequence[Failure]


Verdict = Done | Needed | Blocked


def needs(changes: Iterable[Change], warning: str = "") -> Verdict:
    """Needed if there are any changes, and else done."""
    found = list(changes)
    return Needed(found, warning) if found else Done()


def unless(problems: Iterable[Failure], otherwise: Verdict = Done()) -> Verdict:
    """Blocked by all of the problems at once, if there are any."""
    found = list(problems)
    return Blocked(found) if found else otherwise


class Wait(Exception):
    """Raised by `apply`: come back to this step, from its `check`, until `seconds` have passed.

    With `every` the run is parked at once, and for that long unless an event wakes it.
    """

    def __init__(self, what: str, seconds: float, remedy: str, *, status: str = "", every: float = 0) -> None:
        self.every = every
        self.what, self.seconds, self.remedy, self.status = what, seconds, remedy, status


class Step(Generic[C]):
    name: str  # stored in runs, so it stays the same in every release
    title: str
    node: Node | None = None  # where it works, if not on the run's own node

    changes = True  # False for one that only looks or waits
    always = False  # runs after a failure or a cancel too
    repeats = False  # runs again on resume, because what it made or saw does not last
    shared = False  # another node of the same plan may get there first
    irreversible = False  # a rollback leaves its work, and says so
    final = False  # once it has begun, the steps before it cannot be undone either
    input_from: Sequence[str] = ()  # a plan cannot check it while one of these steps is needed
    only_after = ""  # even an `always` step has nothing to do unless this step has succeeded
    only_until = ""  # a resume does not repeat it once this later step has succeeded

    def verdict(self, ctx: C) -> Verdict:
        if ctx.has_succeeded(self.only_until):
            return Done()
        if not ctx.will_change(*self.input_from):
            return self.check(ctx)
        return self.as_titled(UNCHECKED)

    def as_titled(self, kind: str = "") -> Needed:
        """Needed, for a step whose title says all that it does."""
        if not self.changes:
            return Needed(report=f"{self.title}.\n")
        return Needed([Change(kind or self.name.partition(".")[0], says="{note}.", note=self.title)])

    def cleans_up(self, ctx: C) -> bool:
        """Whether it would now only take away what this run has made, which no plan can list."""
        return self.always

    def check(self, ctx: C) -> Verdict:
        raise NotImplementedError

    def apply(self, ctx: C) -> None:
        """May be entered again after a wait or a crash, whenever `check` still says needed."""
        raise NotImplementedError

    def undo(self, saved: dict[str, Any]) -> Sequence["Step[C]"] | None:
        """The steps that take this one back, given what `apply` saved; None if this time nothing can."""
        return ()


S = TypeVar("S", bound=Step[Any])


def name_on(node_id: int | None, name: str) -> str:
    return f"{name}.{node_id}"


def on(node: Node, steps: Iterable[S]) -> list[S]:
    """Put steps on a host. Their names then say which, so one run can have the same step on several."""
    placed = list(steps)
    for step in placed:
        step.node, step.title = node, f"{node.name[:60]}: {step.title}"[:200]
        if not step.name.endswith(name_on(node.pk, "")):  # an undo is named after its step
            step.name = name_on(node.pk, step.name)
    return placed


def each(nodes: Iterable[Node], steps: Callable[[], Iterable[S]]) -> list[S]:
    """The same steps on one host after another."""
    return [step for node in nodes for step in on(node, steps())]


def after(name: str, steps: Iterable[S]) -> list[S]:
    """Steps that work on what an earlier step brings about, such as their host."""
    later = list(steps)
    for step in later:
        step.only_after, step.input_from = name, [*step.input_from, name]
    return later


def until(name: str, steps: Iterable[S]) -> list[S]:
    """Steps that work on what a later step does away with."""
    earlier = list(steps)
    for step in earlier:
        step.only_until = name
    return earlier
