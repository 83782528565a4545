"""Turning another installer's etcd service into Nodeyard's. The member keeps its ID, data and settings."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from provisioning.engine.step import Done, Verdict, needs
from provisioning.engine.step_lists import repeated_on_resume
from provisioning.errors import Failure, PlanOutdated
from provisioning.remote import paths, pki
from provisioning.remote.issuing import Pair
from provisioning.remote.sections import read_files
from provisioning.scripts import script
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.changes import delete_files
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.etcd import health, install, member_setup, snapshots
from provisioning.steps.etcd.member_changes import FromMembers
from provisioning.steps.etcd.member_setup import MemberSetup, Settings
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.maintenance.disruption import CheckDisruption
from provisioning.steps.migration import preflight
from provisioning.steps.migration.switch import SERVICE, Switch, SwitchBack

WITH_INSTALLER = "Change that with the installer that set up etcd, then start a new run."


class FormerMember(FromMembers):
    def __init__(self, member_id: str, setup: MemberSetup) -> None:
        super().__init__("")
        self.member_id, self.setup = member_id, setup

    def found(self, ctx: Context) -> Settings:
        for settings, setup in ctx.with_facts(member_setup.on_host):
            if (setup.unit, setup.data_dir) == (self.setup.unit, self.setup.data_dir):
                return settings
        cause = f"etcd on {ctx.node} does not run as {self.setup.unit}, as it did when Nodeyard last read it."
        raise PlanOutdated(cause, "Run `etcd-health`, then start a new run.")

    def settings(self, ctx: Context) -> Mapping[str, str]:
        # With `new`, a member that had lost its data would start an empty cluster.
        return self.found(ctx) | install.OWN_PATHS | {"initial-cluster-state": "existing"}

    def ca(self, ctx: Context) -> Pair:
        path = self.found(ctx).get("trusted-ca-file", "")
        keys = [f"{path.rpartition('.')[0]}{ending}" for ending in ("-key.pem", ".key")]
        files = read_files(ctx.shell, [path, *keys])
        for key in filter(files.__contains__, keys):
            return Pair(files[path], files[key])
        raise Failure(f"{ctx.node} does not have the key of etcd's CA.", f"Copy the key to {keys[0]}.")


def inspections(member: FormerMember) -> list[Inspection]:
    def unless_begun(inspection: Inspection, ctx: Context) -> Iterator[Failure]:
        yield from () if ctx.has_changed(Switch) else inspection(ctx)

    checks: list[Inspection] = [
        partial(_settings_can_be_kept, member),
        partial(preflight.data_can_move, member.setup, paths.ETCD_DATA),
        downloadable(install.EtcdProgram(member)),
        snapshots.storage_is_usable,
    ]
    return [partial(unless_begun, one) for one in checks]


def _settings_can_be_kept(member: FormerMember, ctx: Context) -> Iterator[Failure]:
    settings, now = member.found(ctx), health.read(ctx.etcd)
    if not ((own := now.with_id(member.member_id)) and now.is_healthy(own)):
        cause = now.problem_of(own) if own else f"etcd no longer lists the member on {ctx.node}."
        yield Failure(cause, "Fix the member first.")
    trusted = [settings.get(f"{side}trusted-ca-file", "") for side in ("", "peer-")]
    files = read_files(ctx.shell, filter(None, trusted))
    if any(pki.ca_hashes(files.get(path, "")) != pki.ca_hashes(ctx.etcd.ca) for path in trusted):
        yield Failure(f"etcd on {ctx.node} does not use one CA for both clients and peers.", WITH_INSTALLER)
    elif allowed := [name for name in settings if "-allowed-" in name]:
        yield Failure(
            f"etcd on {ctx.node} has {allowed[0]}, which new certificates would not match.", WITH_INSTALLER
        )
    else:
        member.ca(ctx)


def steps(member: FormerMember) -> list[Step]:
    switch, back = TakeOverMember(member), SwitchBack(member.member_id, SERVICE, member.setup)
    preparation = [install.EtcdProgram(member), Certificates(member), Configure(member)]
    return [
        *repeated_on_resume([Tolerated(), *preparation]),
        *snapshots.with_snapshot(switch),
        back,
        RemoveUnusedService("unused-etcd-service", after=preparation),
        snapshots.PruneSnapshots(),
        RecordEtcd(always_runs=True),
    ]


def _has_moved(ctx: Context) -> bool:
    """Whether the switch has stopped the former service, from whose process the settings are read."""
    return ctx.has_changed(Switch) and not any(
        setup.unit and not setup.is_managed for _, setup in ctx.with_facts(member_setup.on_host)
    )


class Tolerated(CheckDisruption):
    def check(self, ctx: Context) -> Verdict:
        if _has_moved(ctx):
            return Done()
        verdict = super().check(ctx)
        if not isinstance(verdict, Done):
            return verdict
        pause = (
            "etcd has too few members to keep its quorum, so writes wait while this member restarts. "
            "The controller manager and the scheduler may lose their leases, and restart."
        )
        return Done(pause * (len(health.read(ctx.etcd).voters) < 3), verdict.report)


class Certificates(install.Certificates):
    origin: FormerMember
    irreversible = False

    def names(self, ctx: Context) -> list[str]:
        """Clients may know the member by any name in its former certificates."""
        paths_of_own = (self.origin.found(ctx).get(f"{side}cert-file", "") for side in ("", "peer-"))
        former = {name for one in read_files(ctx.shell, paths_of_own).values() for name in pki.names_in(one)}
        return sorted(former.union(super().names(ctx)))

    def check(self, ctx: Context) -> Verdict:
        return Done() if _has_moved(ctx) else super().check(ctx)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RemoveUnusedService("undo-etcd-service")]


class Configure(Files):
    def __init__(self, member: FormerMember) -> None:
        self.member = member
        super().__init__(
            "etcd-settings", "Write the member's unit and settings", self._files, script("reload-units")
        )

    def _files(self, ctx: Context) -> Contents:
        return (
            {}
            if _has_moved(ctx)
            else install.service_files(ctx, self.member, dict(self.member.settings(ctx)))
        )

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RemoveUnusedService("undo-etcd-service")]


class TakeOverMember(Switch):
    irreversible = False

    def __init__(self, member: FormerMember) -> None:
        super().__init__(member.member_id, member.setup, SERVICE)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        back, again = (SERVICE, self.old.setup), (self.old.setup, SERVICE)
        return [Switch(self.member_id, *back), SwitchBack(self.member_id, *again), RecordEtcd()]


class RemoveUnusedService(Step):
    """Other workflows would take these files for a member that Nodeyard manages, and start it."""

    title = "Remove the files of the etcd service, if the member does not use it"
    FILES = (paths.ETCD_UNIT, paths.ETCD_FOLDER)

    def __init__(self, name: str, after: Sequence[Step] = ()) -> None:
        self.name, self.after, self.always_runs = name, after, bool(after)

    def check(self, ctx: Context) -> Verdict:
        if self.after and (ctx.planning or not ctx.has_changed(*self.after)):
            return Done()
        if install.has_data(ctx) and not ctx.will_change(Switch):
            return Done()
        return needs(delete_files(filter(ctx.facts.has, self.FILES)))

    def apply(self, ctx: Context) -> None:
        ctx.run_command(script("remove-units", units="etcd-member", paths=" ".join(self.FILES)))
