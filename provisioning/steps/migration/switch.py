"""Restarting a member in its other form: from a static pod to a service, or back.

The member keeps its identity and its data, so etcd's membership does not change.
"""

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.remote import paths
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.etcd.restoration import health_if_any
from provisioning.steps.maintenance import disruption
from provisioning.steps.migration import pods
from provisioning.steps.migration.migration import Current


def steps(current: Current, *, to_pod: bool) -> list[Step]:
    pod = pods.STACKED if to_pod else current.setup
    return [
        Switch(current.member_id, pod, to_pod=to_pod),
        SwitchBack(current.member_id, pod, to_pod=not to_pod),
    ]


class Switch(Step):
    name = "switch-member"
    irreversible = True
    least_seconds = 0

    def __init__(self, member_id: str, pod: MemberSetup, *, to_pod: bool) -> None:
        self.member_id, self.pod, self.to_pod = member_id, pod, to_pod
        self.title = f"Restart the etcd member as a {'static pod' if to_pod else 'service'}"
        self.source, self.target = (
            (paths.ETCD_DATA, pod.data_dir) if to_pod else (pod.data_dir, paths.ETCD_DATA)
        )

    def has_form(self, ctx: Context, *, of_pod: bool) -> bool:
        unit, has_manifest = ctx.facts.units["etcd-member"], ctx.facts.has(self.pod.manifest)
        return (
            has_manifest and unit.stopped if of_pod else unit.enabled and not (unit.stopped or has_manifest)
        )

    def is_healthy(self, ctx: Context) -> bool:
        now = health_if_any(ctx)
        member = now and now.with_id(self.member_id)
        return bool(now and member and now.is_healthy(member))

    def check(self, ctx: Context) -> Verdict:
        if self.has_form(ctx, of_pod=self.to_pod) and self.is_healthy(ctx):
            return Done()
        says = "Stop the etcd member, move its data from {old} to {new}, and start it as {note}."
        form = self.pod.manifest if self.to_pod else "etcd-member.service"
        return Needed(
            [
                Change(
                    "switch-member",
                    self.member_id,
                    self.source,
                    self.target,
                    says=says,
                    note=form,
                    destructive=True,
                )
            ]
        )

    def apply(self, ctx: Context) -> None:
        if not self.has_form(ctx, of_pod=self.to_pod):
            self.prepare(ctx)
            hand_over = disruption.release_virtual_ips(ctx, virtual_ip.API)
            ctx.run_command(hand_over + self._script(ctx), seconds=900)
        remedy = (
            f"Read `journalctl -u etcd-member` and etcd's log in /var/log/pods on {ctx.node}, then resume."
        )
        raise Wait("the etcd member to be healthy again", max(ctx.timeout, self.least_seconds), remedy)

    def prepare(self, ctx: Context) -> None:
        if self.has_form(ctx, of_pod=not self.to_pod):  # otherwise an interrupted switch has stopped it
            disruption.prepare_to_stop(ctx, stops_api_server=False)

    def _script(self, ctx: Context) -> Script:
        move = script("move-etcd-data", source=self.source, target=self.target)
        if self.to_pod:
            return (
                script("set-unit", unit="etcd-member", boot="disable", now="stop")
                + move
                + pods.start(self.pod)
            )
        return (
            pods.stop(ctx, self.pod)
            + move
            + script("set-unit", unit="etcd-member", boot="enable", now="start")
        )


class SwitchBack(Switch):
    name = "switch-back"
    always_runs = True
    least_seconds = 300  # the run's timeout may have been what made the switch fail

    def __init__(self, member_id: str, pod: MemberSetup, *, to_pod: bool) -> None:
        super().__init__(member_id, pod, to_pod=to_pod)
        self.title = "After a failure, start the etcd member as it was"

    def check(self, ctx: Context) -> Verdict:
        if ctx.planning or ctx.has_succeeded(Switch) or not ctx.has_changed(Switch) or self.is_healthy(ctx):
            return Done()
        return super().check(ctx)

    def prepare(self, ctx: Context) -> None:
        """The member is down, so stopping it takes nothing from the quorum."""
