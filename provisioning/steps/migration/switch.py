"""Restarting a member in another form: as a static pod, or as a service.

The member keeps its identity and its data, so etcd's membership does not change.
"""

from dataclasses import dataclass

from nodes.models import MANAGED_ETCD_UNIT
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.remote import paths
from provisioning.remote.facts import Unit, parse_unit
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.etcd.restoration import health_if_any
from provisioning.steps.maintenance import disruption
from provisioning.steps.migration import pods

SERVICE = MemberSetup(paths.ETCD_DATA, unit=MANAGED_ETCD_UNIT)


def steps(member_id: str, old: MemberSetup, new: MemberSetup) -> list[Step]:
    return [Switch(member_id, old, new), SwitchBack(member_id, new, old)]


@dataclass(frozen=True)
class Form:
    setup: MemberSetup

    def _unit(self, ctx: Context) -> Unit:
        if self.setup.is_managed:
            return ctx.facts.units["etcd-member"]
        return parse_unit(ctx.shell.read(script("show-unit", unit=self.setup.unit)).decode(errors="replace"))

    def is_on(self, ctx: Context) -> bool:
        return not self.is_off(ctx) and bool(self.setup.manifest or self._unit(ctx).enabled)

    def is_off(self, ctx: Context) -> bool:
        return not ctx.facts.has(self.setup.manifest) if self.setup.manifest else self._unit(ctx).stopped

    def stop(self, ctx: Context) -> Script:
        if self.setup.manifest:
            return pods.stop(ctx, self.setup)
        return script("stop-etcd-unit", unit=self.setup.unit)

    def start(self) -> Script:
        if self.setup.manifest:
            return pods.start(self.setup)
        enable = script("set-unit", unit=self.setup.unit, boot="enable", now="")
        return script("reload-units") + enable + script("start-unit", unit=self.setup.unit)


class Switch(Step):
    name = "switch-member"
    irreversible = True
    least_seconds = 0

    def __init__(self, member_id: str, old: MemberSetup, new: MemberSetup) -> None:
        self.member_id, self.old, self.new = member_id, Form(old), Form(new)
        self.title = f"Restart the etcd member as {'a static pod' if new.manifest else new.unit}"

    def is_switched(self, ctx: Context) -> bool:
        return self.new.is_on(ctx) and self.old.is_off(ctx)

    def is_healthy(self, ctx: Context) -> bool:
        now = health_if_any(ctx)
        member = now and now.with_id(self.member_id)
        return bool(now and member and now.is_healthy(member))

    def check(self, ctx: Context) -> Verdict:
        if self.is_switched(ctx) and self.is_healthy(ctx):
            return Done()
        old, new = self.old.setup, self.new.setup
        says = "Stop the etcd member, move its data from {old} to {new}, and start it as {note}."
        moved = (self.member_id, old.data_dir, new.data_dir)
        return Needed(
            [Change("switch-member", *moved, says=says, note=new.manifest or new.unit, destructive=True)]
        )

    def apply(self, ctx: Context) -> None:
        old, new = self.old, self.new
        if not self.is_switched(ctx):
            self.prepare(ctx)
            hand_over = disruption.release_virtual_ips(ctx, virtual_ip.API)
            folders = {"source": old.setup.data_dir, "target": new.setup.data_dir}
            move = script("move-etcd-data", pauses="0 2" if old.setup.manifest else "0", **folders)
            ctx.run_command(hand_over + old.stop(ctx) + move + new.start(), seconds=900)
        log = "etcd's log in /var/log/pods" if new.setup.manifest else f"`journalctl -u {new.setup.unit}`"
        remedy = f"Read {log} on {ctx.node}, then resume."
        raise Wait("the etcd member to be healthy again", max(ctx.timeout, self.least_seconds), remedy)

    def prepare(self, ctx: Context) -> None:
        if self.new.is_off(ctx) and not self.old.is_off(
            ctx
        ):  # otherwise an interrupted switch has stopped it
            disruption.prepare_to_stop(ctx, stops_api_server=False)


class SwitchBack(Switch):
    name = "switch-back"
    always_runs = True
    least_seconds = 300  # the run's timeout may have been what made the switch fail

    def __init__(self, member_id: str, old: MemberSetup, new: MemberSetup) -> None:
        super().__init__(member_id, old, new)
        self.title = "After a failure, start the etcd member as it was"

    def check(self, ctx: Context) -> Verdict:
        if ctx.planning or ctx.has_succeeded(Switch) or not ctx.has_changed(Switch) or self.is_healthy(ctx):
            return Done()
        return super().check(ctx)

    def prepare(self, ctx: Context) -> None:
        """The member is down, so stopping it takes nothing from the quorum."""
