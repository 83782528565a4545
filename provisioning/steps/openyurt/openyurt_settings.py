"""Comparing the inventory's OpenYurt settings with a node that Nodeyard has not converted."""

from collections.abc import Iterator

from nodes.models import HubClients, Mode, Node
from nodes.validators import EDGE_LABEL, POOL_LABEL
from provisioning.engine.changes import Change
from provisioning.engine.models import RunStep
from provisioning.engine.step import Done, Verdict
from provisioning.errors import Failure
from provisioning.remote.facts import Facts
from provisioning.state import autonomy, hub_on_host, membership
from provisioning.state.objects import labels_of
from provisioning.steps.base.context import Context, Step

CONVERTING_STEP = "openyurt-labels"


def is_wired_by_others(node: Node, facts: Facts | None = None) -> bool:
    """Return whether another tool converted the node, and the node is still as that tool left it.

    Such a node is not expected to have Nodeyard's YurtHub setup. Without `facts`, the stored facts are used.
    """
    state = membership.state_of(facts) if facts else node.state
    has_hub = "yurthub" in (membership.summary(facts) if facts else node.facts)
    converted = RunStep.objects.filter(node=node, name=CONVERTING_STEP, run__plan=False)
    # Other tools give control-plane nodes the OpenYurt label without installing YurtHub.
    return node.mode != Mode.PLAIN and (state == node.mode or not has_hub) and not converted.exists()


def differences(ctx: Context) -> Iterator[Change]:
    """Compare the settings that have a value in the inventory. A change's `old` is the value in effect."""
    for name, found in _in_effect(ctx).items():
        if (wanted := str(getattr(ctx.node, name))) not in ("", found):
            says = "{target} is {new} in the inventory, but {note} on the node."
            yield Change("openyurt-setting", name, found, wanted, says=says, note=found or "not set")


def _in_effect(ctx: Context) -> dict[str, str]:
    if (node := ctx.node_object()) is None:
        return {}
    labels, hub, state = labels_of(node), hub_on_host.find(ctx.facts), membership.state_of(ctx.facts)
    labelled = {"true": Mode.EDGE, "false": Mode.CLOUD}.get(labels.get(EDGE_LABEL, ""), Mode.PLAIN)
    found = {
        "mode": str(labelled if state == Mode.PLAIN else state),
        "pool": labels.get(POOL_LABEL, ""),
        "autonomy": autonomy.of(node) or "off",
    }
    if hub:
        clients = HubClients.WORKLOADS if hub.is_for_workloads_only else HubClients.ALL
        found |= {"hub_form": str(hub.form), "hub_identity": str(hub.identity), "hub_clients": str(clients)}
    return found


def remedy(ctx: Context) -> str:
    return f"To apply the settings, run `convert` on {ctx.node}. Nodeyard then sets up and manages YurtHub."


def are_in_effect(ctx: Context) -> Iterator[Failure]:
    if not membership.is_joined(ctx.facts):
        cause = f"{ctx.node} was last seen as a joined {ctx.node.mode} node, but is not joined."
        yield Failure(cause, "Start a new `join` run, and set its mode parameter.")
    elif problem := " ".join(str(one).strip() for one in differences(ctx)):
        yield Failure(f"{ctx.node} has already joined with different settings: {problem}", remedy(ctx))


def is_plain(ctx: Context) -> Iterator[Failure]:
    if (state := membership.state_of(ctx.facts)) in (Mode.EDGE, Mode.CLOUD):
        cause = f"{ctx.node} has already joined in {state} mode, and `join` cannot make it a plain node."
        yield Failure(cause, f"Run `revert`, or set mode to {state}.")


class WarnIfStillPlain(Step):
    """Warns that a node meant for OpenYurt starts as a plain node, because a new cluster has no OpenYurt."""

    name = "mode"
    title = "Compare the node's mode with the inventory"
    makes_changes = False

    def check(self, ctx: Context) -> Verdict:
        if membership.state_of(ctx.facts) == ctx.node.mode:
            return Done()
        return Done(
            f"{ctx.node} has the mode {ctx.node.mode} in the inventory, but starts as a plain node. "
            "Run `convert` on the node. Its plan offers to install OpenYurt in the cluster."
        )
