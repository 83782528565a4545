"""YurtHub as a systemd service."""

from collections.abc import Callable, Sequence
from typing import Any

from provisioning.remote import artifacts, paths
from provisioning.steps import hub_on_host, hub_removal, membership, redirect
from provisioning.steps.context import Context, Step
from provisioning.steps.hub_health import (
    CLEARING_STEPS,
    HEAD_START_SECONDS,
    HEALTH_PORT,
    POD_PORT,
    PROXY_PORT,
    REQUESTS,
    HubCertificate,
    HubReady,
)
from provisioning.steps.hub_removal import STATE, UNIT_FILES, ClearForeignState
from provisioning.steps.hub_setup import Setup
from provisioning.steps.kinds import Absent, Binary, Contents, Files, RestoreFiles, Unit
from provisioning.steps.scripts import script, unit_file

# Workflows of others import these from here.
__all__ = ["HEAD_START_SECONDS", "HEALTH_PORT", "POD_PORT", "PROXY_PORT", "REQUESTS"]


def steps(unit_files: Callable[[Context], Contents]) -> list[Step]:
    """All that a service on the kubelet's certificate needs."""
    return [ClearForeignState(), *service(unit_files), HubCertificate(), HubReady()]


def service(unit_files: Callable[[Context], Contents]) -> list[Step]:
    return [binary(), HubUnit(unit_files), HubService()]


def binary() -> Binary:
    def artifact(ctx: Context) -> artifacts.Artifact:
        return artifacts.yurthub(ctx.cluster.yurthub_version, ctx.facts.architecture)

    return Binary("hub-binary", "Install YurtHub", paths.HUB_BINARY, artifact)


def unit_files(ctx: Context, *, mode: str, pool: str, node_ip: str) -> Contents:
    return unit_files_for(Setup(mode, pool, node_ip), ctx)


def unit_files_for(setup: Setup, ctx: Context) -> Contents:
    line = " ".join(setup.arguments(ctx.cluster, ctx.node.kubernetes_name, setup.node_ip)).replace("%", "%%")
    purpose = "" if setup.redirects else f"Environment={hub_on_host.WORKLOADS_ONLY}=1\n"
    return {
        paths.HUB_UNIT: unit_file("yurthub.service"),
        paths.HUB_DROP_IN: unit_file("10-yurthub.conf", arguments=line) + purpose,
    }


class HubFiles(Files):
    """The files that say how a hub runs. Where they were only changed, their undo brings it back up."""

    def apply(self, ctx: Context) -> None:
        ctx.remember(redirected=membership.is_redirected(ctx.facts))
        super().apply(ctx)

    def as_before(self, saved: dict[str, Any]) -> list[Step]:
        return [HubReady(), *(redirect.to_hub() if saved.get("redirected") else [])]


class HubUnit(HubFiles):
    def __init__(self, wanted: Callable[[Context], Contents]) -> None:
        super().__init__("hub-unit", "Write YurtHub's unit", wanted, script("reload-units"))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if None in saved.get("before", {}).values():
            return super().undo(saved)
        restart = script("reload-units") + script("restart-if-running", unit="yurthub")
        return [RestoreFiles(self.name, saved, restart), *self.as_before(saved)]


class HubService(Unit):
    def __init__(self) -> None:
        super().__init__(
            "hub-service",
            "Run YurtHub, now and at boot",
            "yurthub",
            reads=(paths.HUB_BINARY, *UNIT_FILES),
            after=(*CLEARING_STEPS, "hub-binary", "hub-unit"),
        )

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if saved.get("running"):
            return super().undo(saved)
        return [
            *super().undo(saved),
            Absent("undo-hub-state", "Delete YurtHub's certificate and cache", STATE),
        ]


class RemoveHub(hub_removal.RemoveHub):
    """Only a service on the kubelet's certificate can be brought back from its files."""

    def can_come_back(self, ctx: Context) -> bool:
        found = hub_on_host.find(ctx.facts)
        is_k3s = membership.kubelet_of(ctx.facts).is_k3s
        return not found or ((found.form, found.identity) == ("service", "certificate") and not is_k3s)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step] | None:
        files = saved.get("files", {})
        return steps(lambda _: files) if files.get(paths.HUB_UNIT) else None
