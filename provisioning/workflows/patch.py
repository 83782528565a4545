from collections.abc import Iterator
from functools import partial

from pydantic import Field

from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if, until, when
from provisioning.steps.api_server.readiness import ApiServerReady
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight, only_when
from provisioning.steps.maintenance import disruption, drain_policies, reboot
from provisioning.steps.node import node_identity, verification
from provisioning.steps.patching import steps as patching
from provisioning.steps.patching.container_runtime import UpgradeRuntime
from provisioning.steps.patching.recording import RecordUpdates
from provisioning.steps.patching.steps import is_due
from provisioning.workflows.base.offers import ClusterPage, FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.on_members import Part, RollingScope
from provisioning.workflows.base.rolling import Rolling, RollingParams


class PatchParams(RollingParams):
    reboot: bool = Field(True, description="Reboot a host whose updates take effect only after a reboot.")


class Patch(Rolling[PatchParams]):
    """Drain each node that has updates, install them with Kubernetes' own packages held, reboot the host if
    that is needed, and verify that it runs pods again. Control-plane nodes and etcd hosts go first.
    """

    name = "patch"
    params = PatchParams
    form = FormLayout(in_view=("drain", "reboot"))
    defers_offline_nodes = True

    def offers(self, place: Place) -> Iterator[Offer]:
        is_node = isinstance(place, NodePage) and place.is_in_service and not place.is_k3s_server
        if is_node or (isinstance(place, ClusterPage) and place.is_adopted):
            yield Offer("Patch")

    def steps(self, params: PatchParams, scope: RollingScope, run: Run) -> list[Step]:
        assert params.drain
        update, restart = patching.UpdatePackages(), patching.RebootIfNeeded(scope.vital, params.boot_timeout)
        checks: list[Step] = [
            patching.LockIsFree(),
            patching.FindUpdates(may_reboot=params.reboot),
            Preflight(
                node_identity.identity,
                partial(reboot.role_matches_inventory, is_known_as_vital=scope.vital),
                *only_if(
                    params.reboot, only_when(is_due, reboot.units_start_at_boot, reboot.comes_back_as_it_is)
                ),
                drain_policies.can_be_drained(params.drain, is_due),
            ),
            *when(is_due, only_if(scope.vital, disruption.CheckDisruption())),
        ]
        proofs: list[Step] = [
            *only_if(scope.vital, disruption.MemberHealthy(update, restart)),
            *only_if(scope.part == Part.CONTROL_PLANE, ApiServerReady(restart)),
            *only_if(scope.part != Part.ETCD, reboot.NodeIsBack(), *verification.steps(params.verify)),
        ]
        work = when(is_due, [update, UpgradeRuntime(), *only_if(params.reboot, restart), *proofs])
        return [
            *only_if(scope.vital, LockCluster()),
            *until(update, checks),
            *(work if scope.part == Part.ETCD else drain_policies.around(work, params.drain, is_due)),
            RecordUpdates(),
        ]
