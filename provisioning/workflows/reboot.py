from collections.abc import Iterator
from functools import partial

from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if, until
from provisioning.steps.api_server.readiness import ApiServerReady
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection, Preflight
from provisioning.steps.maintenance import disruption, drain_policies, reboot
from provisioning.steps.node import node_identity, verification
from provisioning.steps.patching.recording import RecordReboot
from provisioning.workflows.base.offers import ClusterPage, FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.on_members import (
    Part,
    RollingScope,
)
from provisioning.workflows.base.rolling import Rolling, RollingParams


class Reboot(Rolling[RollingParams]):
    """Drain and reboot nodes, and verify that they run pods again. Control-plane nodes and etcd hosts go
    first, one at a time.
    """

    name = "reboot"
    params = RollingParams
    form = FormLayout(cluster_help="")
    needs_cluster = False

    def offers(self, place: Place) -> Iterator[Offer]:
        is_node = isinstance(place, NodePage) and place.is_in_service and not place.is_k3s_server
        is_cluster = isinstance(place, ClusterPage) and place.is_adopted_kubeadm
        if is_node or is_cluster:
            yield Offer("Reboot")

    def steps(self, params: RollingParams, scope: RollingScope, run: Run) -> list[Step]:
        assert params.drain
        restart = reboot.Reboot(scope.vital, params.boot_timeout)
        inspections: list[Inspection] = [
            partial(reboot.role_matches_inventory, is_known_as_vital=scope.vital),
            reboot.units_start_at_boot,
        ]
        if not run.cluster_id:
            return [*until(restart, [Preflight(*inspections)]), restart]
        preflight = Preflight(
            node_identity.identity,
            *inspections,
            reboot.comes_back_as_it_is,
            drain_policies.can_be_drained(params.drain),
        )
        reboot_steps: list[Step] = [
            restart,
            *only_if(scope.vital, disruption.MemberHealthy(restart)),
            *only_if(scope.part == Part.CONTROL_PLANE, ApiServerReady(restart)),
        ]
        if scope.part != Part.ETCD:  # an etcd host has no Node to drain
            reboot_steps += [reboot.NodeIsBack(), *verification.steps(params.verify)]
            reboot_steps = drain_policies.around(reboot_steps, params.drain)
        return [
            *only_if(scope.vital, LockCluster()),
            *until(restart, [preflight]),
            *until(restart, only_if(scope.vital, disruption.CheckDisruption())),
            *reboot_steps,
            RecordReboot(),
        ]
