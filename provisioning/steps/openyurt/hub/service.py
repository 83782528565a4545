"""Steps that run YurtHub as a systemd service."""

from collections.abc import Callable, Sequence
from typing import Any

from provisioning.remote import artifacts, paths
from provisioning.remote.shell import Script
from provisioning.scripts import script, unit_file
from provisioning.state import hub_on_host, membership
from provisioning.state.hub_setup import HubSetup
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.binaries import Binary
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent, Files, RestoreFiles
from provisioning.steps.base.units import Unit
from provisioning.steps.openyurt.hub import redirect, removal
from provisioning.steps.openyurt.hub.health import (
    ClearsHub,
    HubCertificate,
    HubReady,
    StartsHub,
    is_ready,
)
from provisioning.steps.openyurt.hub.removal import STATE, UNIT_FILES, ClearForeignState


def steps(unit_files: Callable[[Context], Contents]) -> list[Step]:
    return [HubBinary(), HubUnit(unit_files), HubService()]


class HubBinary(Binary):
    name = "hub-binary"

    def __init__(self) -> None:
        super().__init__(self.name, "Install YurtHub", paths.HUB_BINARY, _artifact)

    def installation(self, ctx: Context) -> Script:
        install = super().installation(ctx)
        if not (ctx.facts.has(self.path) and is_ready(ctx)):
            return install
        ctx.remember(was_ready=True)
        return script("keep-hub", path=self.path, kept=paths.KEPT_HUB_BINARY) + install


def _artifact(ctx: Context) -> artifacts.Artifact:
    return artifacts.yurthub(ctx.cluster.yurthub_version, ctx.facts.architecture)


def wanted_unit_files(setup: HubSetup, ctx: Context) -> Contents:
    line = " ".join(setup.arguments(ctx.cluster, ctx.node.kubernetes_name, setup.node_ip)).replace("%", "%%")
    purpose = "" if setup.redirects else f"Environment={hub_on_host.WORKLOADS_ONLY}=1\n"
    return {
        paths.HUB_UNIT: unit_file("yurthub.service"),
        paths.HUB_DROP_IN: unit_file("10-yurthub.conf", arguments=line) + purpose,
    }


class HubFiles(Files):
    """Writes the files that define how YurtHub runs. Undoing an edit brings the earlier YurtHub back up."""

    def apply(self, ctx: Context) -> None:
        ctx.remember(redirected=membership.is_redirected(ctx.facts), was_ready=is_ready(ctx))
        super().apply(ctx)

    def steps_after_restore(self, saved: dict[str, Any]) -> list[Step]:
        return [HubReady(), *(redirect.to_hub() if saved.get("redirected") else [])]


class HubUnit(HubFiles):
    name = "hub-unit"

    def __init__(self, wanted: Callable[[Context], Contents]) -> None:
        super().__init__(self.name, "Write YurtHub's systemd unit", wanted, script("reload-units"))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if None in saved.get("before", {}).values():
            return super().undo(saved)
        restart = script("reload-units") + script("restart-if-running", unit="yurthub")
        return [RestoreFiles(self.name, saved, restart), *self.steps_after_restore(saved)]


class HubService(Unit, StartsHub):
    name = "hub-service"

    def __init__(self) -> None:
        super().__init__(
            self.name,
            "Enable and start YurtHub",
            "yurthub",
            reads=(paths.HUB_BINARY, *UNIT_FILES),
            restart_after=(ClearsHub, HubBinary, HubUnit),
        )

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if saved.get("running"):
            return super().undo(saved)
        return [
            *super().undo(saved),
            Absent("undo-hub-state", "Delete YurtHub's certificate and cache", STATE),
        ]


class RemoveHub(removal.RemoveHub):
    """Removes YurtHub. A rollback can restore only a service that used the kubelet's certificate."""

    def can_be_restored(self, ctx: Context) -> bool:
        found = hub_on_host.find(ctx.facts)
        is_k3s = membership.kubelet_of(ctx.facts).is_k3s
        return not found or ((found.form, found.identity) == ("service", "certificate") and not is_k3s)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step] | None:
        files = saved.get("files", {})
        if not files.get(paths.HUB_UNIT):
            return None
        return [ClearForeignState(), *steps(lambda _: files), HubCertificate(), HubReady()]
