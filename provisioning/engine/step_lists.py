"""Building a workflow's list of steps: placing steps on hosts, and relating them to each other."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from nodes.models import Node
from provisioning.engine.step import Step, StepRef, name_on, names_of

S = TypeVar("S", bound=Step[Any])
T = TypeVar("T")


def only_if(condition: object, *items: T) -> list[T]:
    return list(items) if condition else []


def on(node: Node, steps: Iterable[S]) -> list[S]:
    """Place steps on a host. Their names get the host's id, so a run can have one step on several hosts."""
    placed = list(steps)
    for step in placed:
        step.node, step.title = node, f"{node.name[:60]}: {step.title}"[:200]
        if not step.name.endswith(name_on(node.pk, "")):  # an undo step is named after its original
            step.name = name_on(node.pk, step.name)
    return placed


def once_on(node: Node, step: S) -> S:
    """Place a step on a host but keep its name, so that steps on every host can refer to it."""
    step.node = node
    return step


def each(nodes: Iterable[Node], steps: Callable[[], Iterable[S]]) -> list[S]:
    """Place the same steps on one host after another."""
    return [step for node in nodes for step in on(node, steps())]


def depending_on(earlier: StepRef, steps: Iterable[S]) -> list[S]:
    """Add a step to each step's `depends_on`."""
    later = list(steps)
    for step in later:
        step.depends_on = [*step.depends_on, earlier]
    return later


def after(earlier: StepRef, steps: Iterable[S]) -> list[S]:
    """Like `depending_on`, and even the clean-up steps among these run only if that step has succeeded."""
    later = depending_on(earlier, steps)
    for step in later:
        step.only_after = earlier
    return later


def until(later: StepRef, steps: Iterable[S]) -> list[S]:
    """Keep a resume from repeating these steps once a later step has removed what they work on."""
    earlier = list(steps)
    for step in earlier:
        step.only_until = later
    return earlier


def when(is_due: Callable[[Any], bool], steps: Iterable[S]) -> list[S]:
    """Like `only_if`, for a condition that only the run can tell. `is_due` is given the context."""
    conditional = list(steps)
    for step in conditional:
        step.only_when = is_due
    return conditional


def repeated_on_resume(steps: Iterable[S]) -> list[S]:
    repeated = list(steps)
    for step in repeated:
        step.repeats_on_resume = True
    return repeated


def never_undone(steps: Iterable[S]) -> list[S]:
    lasting = list(steps)
    for step in lasting:
        step.irreversible = True
    return lasting


def validate(steps: Sequence[Step[Any]]) -> None:
    """Raise ValueError if the list repeats a name, or has a step before one that it depends on."""
    positions = {step.name: position for position, step in enumerate(steps)}
    for position, step in enumerate(steps):
        if positions[step.name] != position:
            raise ValueError(f"Two steps are named {step.name}.")
        for name in names_of(step.depends_on):
            on_same_host = name_on(step.node.pk if step.node else None, name)
            if positions.get(on_same_host, positions.get(name, -1)) >= position:
                raise ValueError(f"The step {step.name} depends on {name}, which does not come before it.")
