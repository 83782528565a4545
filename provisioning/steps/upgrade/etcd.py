"""Upgrading an etcd that Nodeyard manages, one member at a time."""

import re
from collections.abc import Iterable, Iterator

from nodes import releases
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.scripts import script
from provisioning.state.kubelets.base import Contents
from provisioning.state.versions import numbers
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.kinds import Once
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.etcd import health, programs, topology
from provisioning.steps.maintenance import disruption

# For each minor version, the version that every member needs before any member is upgraded to it.
REQUIRED_BEFORE: dict[tuple[int, ...], str] = {(3, 5): "v3.4.0", (3, 6): "v3.5.32", (3, 7): "v3.6.11"}
# kubeadm itself moves from 3.5 to 3.6 at an earlier patch than etcd recommends.
STACKED_BEFORE = REQUIRED_BEFORE | {(3, 6): "v3.5.20"}
NEWEST: dict[tuple[int, ...], str] = {(3, 5): "v3.5.33", (3, 6): "v3.6.14"}


def needed_for(kubernetes: str, versions: Iterable[str]) -> str:
    """Return the etcd version to upgrade to for this Kubernetes version, or "" if no upgrade is needed."""
    oldest = programs.oldest_for(kubernetes)
    is_behind = any(version and numbers(version) < numbers(oldest) for version in versions)
    return NEWEST[numbers(oldest)[:2]] if is_behind else ""


def version_problems(wanted: str, versions: Iterable[str]) -> Iterator[Failure]:
    target = numbers(wanted)
    for version in sorted(set(versions)):
        has = numbers(version)
        required = REQUIRED_BEFORE.get(target[:2], "") if has[:2] != target[:2] else version
        if has > target:
            yield Failure(
                f"An etcd member runs {version}, which is later than {wanted}.",
                f"Set etcd_version to {version} or later.",
            )
        elif not required or has < numbers(required):
            first = f"First upgrade with etcd_version set to {required}."
            remedy = first if required else "Choose another etcd_version."
            yield Failure(f"etcd cannot be upgraded directly from {version} to {wanted}.", remedy)


def stacked_problems(kubernetes: str, running: str, pinned: str) -> Iterator[Failure]:
    """Check the etcd that kubeadm would run: the `pinned` image tag, or else kubeadm's own version."""
    target = numbers(pinned)[:2] or releases.of(kubernetes).stacked_etcd
    oldest = programs.oldest_for(kubernetes, stacked=True)
    if target < numbers(oldest)[:2]:
        yield Failure(
            f"kubeadm-config pins etcd to {pinned}, "
            f"which cannot start with the flags of kubeadm {kubernetes}.",
            _way_to(numbers(oldest)[:2], running),
        )
    elif target > numbers(running)[:2] and numbers(running) < numbers(
        required := STACKED_BEFORE.get(target, "")
    ):
        yield Failure(
            f"kubeadm would upgrade etcd from {running} to {target[0]}.{target[1]}, "
            f"but etcd must be at {required} or later first.",
            _way_to(numbers(required)[:2], running),
        )


def _way_to(minor: tuple[int, ...], running: str) -> str:
    stops = [
        version for key, version in NEWEST.items() if key <= minor and numbers(version) > numbers(running)
    ]
    tags = ", and then again with ".join(f"{version[1:]}-0" for version in stops)
    return (
        "Upgrade etcd first: set etcd.local.imageTag in the ConfigMap kubeadm-config, "
        "and run `kubeadm upgrade "
        f"node phase control-plane` on one control-plane node after another. Do that with the tag {tags}."
    )


def settings_are_supported(wanted: str) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        if numbers(wanted) >= (3, 7) and "ETCD_EXPERIMENTAL_" in ctx.facts.files.get(paths.ETCD_SETTINGS, ""):
            cause = (
                f"{paths.ETCD_SETTINGS} on {ctx.node} has ETCD_EXPERIMENTAL_ settings, which prevent etcd "
                "3.7 from starting."
            )
            yield Failure(cause, "Replace those settings with their current names.")

    return inspect


def program(version: str) -> programs.Program:
    return programs.Program("etcd", lambda _: version)


def steps(version: str) -> list[Step]:
    def unit(ctx: Context) -> Contents:
        start = f"ExecStart={program(version).location(ctx)}"
        return {
            paths.ETCD_UNIT: re.sub(r"(?m)^ExecStart=\S+", start, ctx.facts.files.get(paths.ETCD_UNIT, ""))
        }

    return [
        program(version),
        Files("etcd-unit", "Point the etcd unit at the new binary", unit, script("reload-units")),
        RestartMember(version),
    ]


class RestartMember(Once):
    name = "restart-etcd"
    title = "Restart the etcd member"
    point_of_no_return = True

    def __init__(self, version: str) -> None:
        self.version = version

    def check(self, ctx: Context) -> Verdict:
        now = health.read(ctx.etcd)
        member = topology.member_on(ctx, now)
        if member is None:
            return Done()
        wanted = numbers(self.version)
        if now.is_healthy(member) and numbers(now.statuses[member.member_id].version) >= wanted:
            return Done()
        says = "Restart {target} with version {new}, and wait until it is healthy."
        return Needed([Change("upgrade-etcd", "etcd-member", new=self.version, says=says)])

    def apply(self, ctx: Context) -> None:
        if not self.is_marked(ctx):
            disruption.prepare_to_stop(ctx, stops_api_server=False)
            restart = script("set-unit", unit="etcd-member", boot="", now="restart")
            self.run_and_mark(ctx, disruption.release_virtual_ips(ctx, virtual_ip.ETCD) + restart)
        remedy = f"Read `journalctl -u etcd-member` on {ctx.node}, then resume."
        raise Wait(f"the etcd member to be healthy at version {self.version}", ctx.timeout, remedy)
