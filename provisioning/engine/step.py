"""The contract of a step: `check` reads, `apply` changes, and `undo` names the steps that revert it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from nodes.models import Node
from provisioning.engine.changes import UNCHECKED, Change, render
from provisioning.errors import Failure

if TYPE_CHECKING:
    from provisioning.engine.context import Context

C = TypeVar("C", bound="Context", contravariant=True)


@dataclass(frozen=True)
class Done:
    """The step has nothing to do."""

    name: ClassVar[str] = "done"
    warning: str = ""
    report: str = ""  # what the step found, if the reader of a plan needs to know
    changes: Sequence[Change] = ()  # changes that later steps make, but only this step can predict
    changed_nothing: bool = False  # the step has been applied, and only then found nothing to change

    @property
    def diff(self) -> str:
        return self.report + render(self.changes)


@dataclass(frozen=True)
class Needed:
    """The step has to be applied."""

    name: ClassVar[str] = "needed"
    changes: Sequence[Change] = ()  # empty for a step that only waits
    warning: str = ""
    report: str = ""  # more text for the reader of a plan; never compared
    found: tuple[Any, ...] = ()  # what `check` found; `apply` gets these values as further arguments

    @property
    def diff(self) -> str:
        return render(self.changes) + self.report


@dataclass(frozen=True)
class Blocked:
    """The step cannot be applied until someone fixes these problems."""

    name: ClassVar[str] = "blocked"
    changes: ClassVar[Sequence[Change]] = ()
    diff: ClassVar[str] = ""
    warning: ClassVar[str] = ""
    problems: Sequence[Failure]


Verdict = Done | Needed | Blocked


def needs(changes: Iterable[Change], warning: str = "", *, found: tuple[Any, ...] = ()) -> Verdict:
    """Return Needed if there are any changes, and Done otherwise."""
    listed = list(changes)
    return Needed(listed, warning, found=found) if listed else Done()


def unless(problems: Iterable[Failure], otherwise: Verdict = Done()) -> Verdict:
    """Return Blocked with all of the problems, or `otherwise` if there are none."""
    listed = list(problems)
    return Blocked(listed) if listed else otherwise


class Wait(Exception):
    """Raised by `apply` to have the step checked again later, for up to `seconds` in total.

    A plan applies nothing, so `check` raises it if the verdict has to wait for another plan.

    With `every`, the run frees its thread at once, and sleeps that long unless an event wakes it.
    With `at_least`, the step is not checked again until it has waited that many seconds, a second at most.
    With `changed_nothing`, the step does not count as begun.
    """

    def __init__(
        self,
        what: str,
        seconds: float,
        remedy: str,
        *,
        status: str = "",
        every: float = 0,
        at_least: float = 0,
        changed_nothing: bool = False,
    ) -> None:
        self.every, self.at_least, self.changed_nothing = every, at_least, changed_nothing
        self.what, self.seconds, self.remedy, self.status = what, seconds, remedy, status


class Step(Generic[C]):
    name: str  # stored in runs, so it must stay the same in every release
    title: str

    makes_changes = True  # False for a step that only reads or waits
    always_runs = False  # a clean-up step, which also runs after a failure or a cancel
    repeats_on_resume = False  # its result can go stale, so a resume runs it again
    shared_by_batch = False  # the run of another node may make this change first
    irreversible = False  # a rollback leaves this change in place, and says so
    point_of_no_return = False  # once this step has begun, earlier steps cannot be undone either

    # A plan cannot check this step while one of these earlier steps is needed, and uses `forecast` instead.
    depends_on: Sequence["StepRef"] = ()

    # The functions in `step_lists.py` set these.
    node: Node | None = None
    only_after: "StepRef | None" = None
    only_until: "StepRef | None" = None
    only_when: Callable[[Any], bool] | None = None

    def check(self, ctx: C) -> Verdict:
        """Say what `apply` would change. This only reads, and keeps nothing on `self`."""
        raise NotImplementedError

    def apply(self, ctx: C, *found: Any, **_: Any) -> None:
        """Make the changes. It is called again after a wait or a crash, if `check` still returns Needed."""
        raise NotImplementedError

    def undo(self, saved: dict[str, Any]) -> Sequence["Step[C]"] | None:
        """Return the steps that revert this one, given what `apply` saved, or None if nothing can."""
        return ()

    def forecast(self) -> Needed:
        """Return what a plan shows for this step when it cannot be checked yet."""
        return self.as_titled(UNCHECKED)

    def as_titled(self, kind: str = "") -> Needed:
        """Return Needed, for a step whose title says all that it does."""
        if not self.makes_changes:
            return Needed(report=f"{self.title}.\n")
        return Needed([Change(kind or self.name.partition(".")[0], says="{note}.", note=self.title)])

    def cleans_up(self, ctx: C) -> bool:
        """Whether the step would now only remove what this run has made, which no plan can list."""
        return self.always_runs

    def verdict(self, ctx: C) -> Verdict:
        """Return the step's verdict. The engine calls this instead of `check`."""
        if self.is_left_out(ctx):
            return Done()
        return self.forecast() if ctx.will_change(*self.depends_on) else self.check(ctx)

    def is_left_out(self, ctx: C) -> bool:
        is_over = self.only_until and ctx.has_succeeded(self.only_until)
        return bool(is_over or (self.only_when and not self.only_when(ctx)))


# A step, or its class. A base class without a `name` stands for each of its named subclasses.
StepRef = Step[Any] | type[Step[Any]]


def names_of(steps: Iterable[StepRef]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, type) and not hasattr(step, "name"):
            if not step.__subclasses__():
                raise TypeError(f"{step.__name__} has no class attribute `name`. Pass an instance of it.")
            yield from names_of(step.__subclasses__())
        else:
            yield step.name


def name_on(node_id: int | None, name: str) -> str:
    """Return the stored name of a step that is placed on a particular host."""
    return f"{name}.{node_id}"
