"""Finds the machines of a request: by their names, by their nodes' names, or by a selector and a count."""

from collections.abc import Callable
from itertools import islice

from controlplane.errors import Conflict, Refusal
from nodes import selectors
from nodes.hardware import lookup
from nodes.hardware.actions import default_stack
from nodes.hardware.models import Hardware, Stack
from provisioning.workflows.base.request import MAX_NODES, RunRequest

MACHINES = Hardware.objects.select_related("stack", "node__cluster").defer(
    "stack__access", "bmc_password", "node__cluster__admin_certificate"
)


def find(
    request: RunRequest, may_select: Callable[[Hardware], bool], check: Callable[[Hardware], object]
) -> list[Hardware]:
    """`check` raises the Refusal that naming a machine would get."""
    is_selection = bool(request.selector or request.count)
    ways = [bool(request.hardware), bool(request.nodes), is_selection]
    if sum(ways) != 1 or (request.stack and not is_selection):
        raise Refusal(
            "The request must choose its machines by name, by node or by selector, "
            "and in only one of these ways.",
            "Give `hardware`, or `nodes`, or `selector` and `count`. "
            "Use `stack` only with `selector` or `count`.",
            field="hardware",
        )
    if is_selection:
        found = _selected(request, may_select, check)
    else:
        found = named(request.hardware or request.nodes, of_nodes=not request.hardware)
    if len(found) > MAX_NODES:
        cause = f"The request has {len(found)} machines, but the limit is {MAX_NODES}."
        raise Refusal(cause, "Split the machines over several runs.", field="hardware")
    return found


def named(names: list[str], *, of_nodes: bool = False) -> list[Hardware]:
    rows = MACHINES.filter(**{"node__name__in" if of_nodes else "name__in": names})
    found = {str(one.node if of_nodes else one): one for one in rows}
    if missing := [name for name in names if name not in found]:
        if of_nodes:
            cause = f"No Tinkerbell machine belongs to a node named {missing[0]!r:.80}."
            raise Refusal(cause, "Give the machine's name in `hardware` instead.", field="nodes")
        raise Refusal(
            f"There is no hardware named {missing[0]!r:.80}.",
            "Check the name with `nodeyard list hardware`. If the machine is new, add it or sync its stack.",
            field="hardware",
        )
    return [found[name] for name in dict.fromkeys(names)]


def _selected(
    request: RunRequest, may_select: Callable[[Hardware], bool], check: Callable[[Hardware], object]
) -> list[Hardware]:
    count, requirements = request.count, lookup.parse_selector(request.selector) if request.selector else []
    present = MACHINES.filter(stack=_find_stack(request.stack), deleted_upstream_at=None)
    # With a count, busy machines are skipped. Without one, a busy machine is a conflict.
    candidates = present.exclude(runs__locks__isnull=False) if count else present
    matching = [
        one for one in candidates.order_by("name") if selectors.all_hold(requirements, one.selectable_labels)
    ]
    found = list(islice(filter(may_select, matching), count))
    if len(found) < (count or 1):
        cause = (
            f"Too few matching machines are available for `{request.workflow}`: "
            f"found {len(found)}, need {count or 1}."
        )
        skipped = sorted((one for one in matching if one not in found), key=lambda one: one.state != "free")
        reason, remedy = _why_skipped(skipped[0], check) if skipped else ("", "")
        raise Conflict(
            f"{cause} {reason}".strip(),
            remedy or "Compare `selector` and `count` with the machines in `nodeyard list hardware`.",
            field="count" if count else "selector",
        )
    return found


def _why_skipped(hardware: Hardware, check: Callable[[Hardware], object]) -> tuple[str, str]:
    try:
        check(hardware)
    except Refusal as refusal:
        return f"The selector skips {hardware}, for example: {refusal.cause}", refusal.remedy
    return f"The selector skips {hardware}, for example, whose state is `{hardware.state}`.", ""


def _find_stack(name: str) -> Stack:
    stack = Stack.objects.filter(name=name).first() if name else default_stack()
    if stack is None:
        raise Refusal(
            f"There is no stack named {name!r:.80}.",
            "Check the name with `nodeyard list stacks`, or add the stack first.",
            field="stack",
        )
    return stack
