"""The lists that `convert` and `revert` are, and that `join` and `reset` take in whole."""

from functools import partial

from nodes.models import HubForm
from provisioning.engine.step import Done, Verdict
from provisioning.steps import hub, hub_pods, hub_preflight, hub_token, openyurt_labels, redirect
from provisioning.steps.context import Context, Step
from provisioning.steps.distributions import KUBEADM, Distribution
from provisioning.steps.hub_health import HubCertificate, HubReady
from provisioning.steps.hub_removal import ClearForeignState, RemoveOtherHubs
from provisioning.steps.hub_setup import Setup
from provisioning.steps.kinds import Inspection, downloadable
from provisioning.steps.node_pool import NodePool
from provisioning.steps.openyurt_labels import DeleteEndedJob, RemoveLabels
from provisioning.steps.scripts import script
from provisioning.steps.workloads import Workloads


def inspections_for(setup: Setup, distribution: Distribution) -> list[Inspection]:
    return [
        hub_preflight.can_work(setup),
        hub_preflight.cluster_side(setup.mode, setup.pool),
        hub_preflight.known_wiring,
        hub_preflight.host_side,
        *distribution.hub_inspections(setup),
        *([downloadable(hub.binary())] if setup.form == HubForm.SERVICE else []),
    ]


def steps_for(setup: Setup, distribution: Distribution) -> list[Step]:
    is_service = setup.form == HubForm.SERVICE
    start = hub.service(partial(hub.unit_files_for, setup)) if is_service else hub_pods.steps(setup)
    return [
        Workloads(setup),
        DeleteEndedJob(),
        NodePool(setup.mode, setup.pool),
        *([] if is_service else [hub_pods.image()]),
        *distribution.give_hub_an_identity(),
        *redirect.out_of_the_way(setup),
        hub_pods.LeaveDaemonSet(setup),
        RemoveOtherHubs(setup.form),
        ClearForeignState(),
        *(hub_token.around(start) if setup.uses_token else start),
        HubCertificate(),
        HubReady(),
        *(redirect.to_hub() if setup.redirects else []),
        *openyurt_labels.steps(setup),
    ]


# Only workflows of others call this.
def convert_inspections(mode: str, pool: str) -> list[Inspection]:
    """For the usual hub on a kubeadm node."""
    return inspections_for(Setup(mode, pool), KUBEADM)


# Only workflows of others call this.
def convert_steps(mode: str, pool: str, node_ip: str) -> list[Step]:
    return steps_for(Setup(mode, pool, node_ip), KUBEADM)


def revert_steps(distribution: Distribution = KUBEADM) -> list[Step]:
    return [
        Workloads(),
        DeleteEndedJob(),
        *distribution.let_kubelet_stand_alone(),
        *redirect.away_from_hub(),
        *_remove_the_rest(distribution),
        ReportResidue(),
    ]


def revert_steps_before_leaving(distribution: Distribution = KUBEADM) -> list[Step]:
    """Without the waits and restarts: the kubelet may be the reason for the reset, and its pods are to go."""
    return [redirect.Unredirect(), *_remove_the_rest(distribution)]


def _remove_the_rest(distribution: Distribution) -> list[Step]:
    return [RemoveLabels(), hub_pods.LeaveDaemonSet(), hub.RemoveHub(), *distribution.take_identity_away()]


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
