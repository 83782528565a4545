"""The lists that `convert` and `revert` are, and that `join` and `reset` take in whole."""

from functools import partial

from nodes.models import Mode
from nodes.validators import EDGE_LABEL, OPENYURT_LABELS, POOL_LABEL
from provisioning.engine.step import Done, Verdict
from provisioning.remote.kube import Object
from provisioning.steps import hub, hub_preflight, redirect
from provisioning.steps.context import Context, Step
from provisioning.steps.departing import departing_node
from provisioning.steps.kinds import Inspection, downloadable
from provisioning.steps.node_metadata import NodeMetadata
from provisioning.steps.node_pool import NodePool
from provisioning.steps.scripts import script


def convert_inspections(mode: str, pool: str) -> list[Inspection]:
    return [
        hub_preflight.cluster_side(mode, pool),
        hub_preflight.known_wiring,
        hub_preflight.host_side,
        downloadable(hub.binary()),
    ]


def convert_steps(mode: str, pool: str, node_ip: str) -> list[Step]:
    # In one request, or yurt-manager would start a conversion of its own; and as the node, because
    # its webhook lets nobody else change the first of them.
    labels = {EDGE_LABEL: str(mode == Mode.EDGE).lower(), POOL_LABEL: pool}
    return [
        NodePool(mode, pool),
        *hub.steps(partial(hub.unit_files, mode=mode, pool=pool, node_ip=node_ip)),
        *redirect.to_hub(),
        NodeMetadata("openyurt-labels", "Label it as an OpenYurt node", labels, as_node=True),
    ]


def revert_steps() -> list[Step]:
    return [*redirect.away_from_hub(), RemoveLabels(), hub.RemoveHub(), ReportResidue()]


def revert_steps_before_leaving() -> list[Step]:
    """Without the waits and restarts: the kubelet may be the reason for the reset, and its pods are to go."""
    return [redirect.Unredirect(), RemoveLabels(), hub.RemoveHub()]


class RemoveLabels(NodeMetadata):
    def __init__(self) -> None:
        title = "Remove its OpenYurt labels"
        super().__init__("remove-openyurt-labels", title, dict.fromkeys(OPENYURT_LABELS), as_node=True)

    def find(self, ctx: Context) -> Object | None:
        return departing_node(ctx)


class ReportResidue(Step):
    """Nodeyard did not make these rules, so it does not remove them."""

    name = "residue"
    title = "Look for what other OpenYurt parts left"
    changes = False

    def check(self, ctx: Context) -> Verdict:
        if ctx.shell.read(script("tunnel-rules")):
            return Done(
                "yurt-tunnel's nat chain TUNNEL-PORT is still there, and can break `kubectl exec`: delete it."
            )
        return Done()
