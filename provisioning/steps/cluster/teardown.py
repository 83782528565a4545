"""Rolling back an unfinished `create-cluster`. There is nothing to drain and no quorum to keep."""

from collections.abc import Collection, Iterator, Sequence

from nodes.models import EtcdCluster, Node, NodeRole
from provisioning.engine.changes import Change
from provisioning.engine.step_lists import each
from provisioning.errors import Failure
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.cluster.creation import RecordCluster
from provisioning.steps.control_plane.reset import ResetControlPlane
from provisioning.steps.etcd.install import Uninstall
from provisioning.steps.host.containers import stop_running_pods
from provisioning.steps.kubeadm.reset import StopRemainingPods
from provisioning.steps.node import reset_safety
from provisioning.steps.node.inventory import RecordDeparture


def steps(control_planes: Sequence[Node], members: Sequence[Node], *, stacked: bool) -> list[Step]:
    everyone = list(dict.fromkeys([*control_planes, *members]))

    def is_unused(ctx: Context) -> Iterator[Failure]:
        for node in ctx.cluster.nodes.exclude(pk__in=[host.pk for host in everyone]):
            if node.is_member or node.etcd_members.exists():
                yield Failure(
                    f"{node} has joined {ctx.cluster} since the run that created the cluster.",
                    f"Run `reset` on {node} first, or resume the `create-cluster` run instead.",
                )

    return [
        Preflight(is_unused),
        *reset_hosts(control_planes, members, stacked=stacked),
        ForgetCluster(),
        *each(everyone, lambda: [RecordFreeNode()]),
    ]


def reset_hosts(control_planes: Sequence[Node], members: Sequence[Node], *, stacked: bool) -> list[Step]:
    return [
        *each(
            control_planes,
            lambda: [
                virtual_ip.Release(virtual_ip.API),
                ResetWithoutApi(stacked=stacked),
                StopRemainingPods(),
            ],
        ),
        *each(members, lambda: [Uninstall()]),
    ]


class ResetWithoutApi(ResetControlPlane):
    """Resets the host without calling the API server, which may never have started."""

    def pods(self, ctx: Context, spared: Collection[str] = ()) -> list[Change]:
        return stop_running_pods(ctx, spared)

    def dangers_to_etcd(self, ctx: Context) -> Iterator[Failure]:
        return reset_safety.etcd_is_safe(ctx, handled=list(ctx.facts.changed_at))

    def apply(self, ctx: Context) -> None:
        ctx.run_command(self.command(ctx), seconds=600)


class ForgetCluster(RecordCluster):
    def __init__(self) -> None:
        blank = ("version", "endpoint", "virtual_ip", "ca_certificate", "admin_certificate")
        super().__init__(**dict.fromkeys(blank, ""), adopted_at=None)

    def apply(self, ctx: Context) -> None:
        with ctx.lease.fenced():
            ctx.cluster.etcd_members.all().delete()
            EtcdCluster.objects.filter(cluster=ctx.cluster).delete()
            super().apply(ctx)


class RecordFreeNode(RecordDeparture):
    def wanted(self, ctx: Context) -> dict[str, object]:
        return super().wanted(ctx) | {"cluster": None, "role": NodeRole.WORKER.value}
