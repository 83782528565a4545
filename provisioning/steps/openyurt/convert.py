"""The preflight checks and steps that convert a node to OpenYurt. `join` and `repair` use them too."""

from functools import partial

from nodes.models import HubForm
from provisioning.engine.step_lists import only_if, repeated_on_resume
from provisioning.state.hub_setup import HubSetup
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.distributions import Distribution
from provisioning.steps.openyurt import hub_preflight, node_labels
from provisioning.steps.openyurt.hub import pods, put_back, redirect, service, token
from provisioning.steps.openyurt.hub.health import HubCertificate, HubReady
from provisioning.steps.openyurt.hub.removal import ClearForeignState, RemoveOtherHubs
from provisioning.steps.openyurt.node_labels import DeleteEndedJob
from provisioning.steps.openyurt.node_pool import NodePool
from provisioning.steps.openyurt.workloads import Workloads


def inspections_for(setup: HubSetup, distribution: Distribution) -> list[Inspection]:
    return [
        hub_preflight.setup_is_valid(setup),
        hub_preflight.cluster_checks(setup.mode, setup.pool),
        hub_preflight.runtime_and_hub_are_supported,
        hub_preflight.host_checks,
        hub_preflight.can_restart_offline(setup),
        *distribution.hub_inspections(setup),
        *([downloadable(service.HubBinary())] if setup.form == HubForm.SERVICE else []),
    ]


def steps_for(setup: HubSetup, distribution: Distribution) -> list[Step]:
    is_service = setup.form == HubForm.SERVICE
    start = service.steps(partial(service.wanted_unit_files, setup)) if is_service else pods.steps(setup)
    start = repeated_on_resume(start)  # after a failure, the earlier YurtHub is back
    return [
        Workloads(setup),
        DeleteEndedJob(),
        NodePool(setup.mode, setup.pool),
        *([] if is_service else [pods.image()]),
        *distribution.install_hub_credentials(),
        *redirect.remove_other_wiring(setup),
        pods.LeaveDaemonSet(setup),
        RemoveOtherHubs(setup.form),
        ClearForeignState(),
        *(token.around(start) if setup.uses_token else start),
        HubCertificate(),
        HubReady(),
        *only_if(setup.form != HubForm.POD, *put_back.steps()),
        *(redirect.to_hub() if setup.redirects else []),
        *node_labels.steps(setup),
    ]
