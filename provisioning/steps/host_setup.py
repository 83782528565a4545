"""Making a host fit to join: kernel settings, containerd, kubeadm and the kubelet."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import tomlkit
import yaml
from tomlkit.exceptions import TOMLKitError

from provisioning.engine.step import Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import artifacts, paths
from provisioning.steps.context import Context, Step
from provisioning.steps.kinds import Binary, Contents, Files, RestoreFiles, Unit
from provisioning.steps.scripts import script, unit_file

CRI_PLUGIN = "io.containerd.grpc.v1.cri"
RUNTIME_PLUGIN = "io.containerd.cri.v1.runtime"  # takes over its settings from version 3 of the file


def steps() -> list[Step]:
    return [
        Kernel(),
        Files(
            "containerd-config",
            "Configure containerd",
            containerd_files,
            then=script("restart-if-running", unit="containerd"),
        ),
        Unit("containerd", "Run containerd, now and at boot", "containerd"),
        *binaries(),
        Files("kubelet-unit", "Give the kubelet a unit", _kubelet_unit_files, then=script("reload-units")),
        Unit("kubelet-at-boot", "Start the kubelet at boot", "kubelet", running=None),
    ]


def binaries() -> list[Binary]:
    return [
        Binary(
            f"install-{program}", f"Install {program}", f"/usr/bin/{program}", partial(_if_missing, program)
        )
        for program in ("kubeadm", "kubelet")
    ]


def _if_missing(program: str, ctx: Context) -> artifacts.Artifact | None:
    if program in ctx.facts.programs:
        return None
    return artifacts.kubernetes(program, ctx.cluster.version, ctx.facts.architecture)


def _kubelet_unit_files(ctx: Context) -> Contents:
    """Only what is missing. systemd is asked, because packages put these files in several places."""
    unit, kubelet = ctx.facts.units["kubelet"], ctx.facts.programs.get("kubelet", "/usr/bin/kubelet")
    files = {}
    if not unit.exists:
        files[paths.KUBELET_UNIT] = unit_file("kubelet.service", kubelet=kubelet)
    if not unit.environment_files:
        files[paths.KUBELET_DROP_IN] = unit_file("10-kubeadm.conf", kubelet=kubelet)
    return files


class Kernel(Files):
    def __init__(self) -> None:
        files = {paths.MODULES: unit_file("modules.conf"), paths.SYSCTLS: unit_file("sysctl.conf")}
        super().__init__(
            "kernel", "Let the kernel forward pods' traffic", lambda _: files, script("kernel", forward=1)
        )

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        return verdict if _forwards(ctx) else Needed(f"{verdict.diff}sysctl net.ipv4.ip_forward=1\n")

    def apply(self, ctx: Context) -> None:
        ctx.remember(forwarded=_forwards(ctx))
        super().apply(ctx)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [
            RestoreFiles(self.name, saved, None if saved.get("forwarded") else script("kernel", forward=0))
        ]


def _forwards(ctx: Context) -> bool:
    return ctx.facts.files.get(paths.IP_FORWARD, "").strip() == "1"


def kubelet_configuration(ctx: Context) -> dict[str, Any]:
    """What kubeadm hands to every kubelet of the cluster."""
    stored = ctx.kube.get("/api/v1/namespaces/kube-system/configmaps/kubelet-config")
    return yaml.safe_load(stored["data"]["kubelet"]) if stored else {}


def containerd_files(ctx: Context) -> Contents:
    systemd = kubelet_configuration(ctx).get("cgroupDriver", "systemd") == "systemd"
    current = ctx.facts.files.get(paths.CONTAINERD_CONFIG)
    return {paths.CONTAINERD_CONFIG: containerd_config(current, systemd_cgroups=systemd)}


def containerd_config(current: str | None, *, systemd_cgroups: bool) -> str | None:
    """The file with the CRI on and the kubelet's cgroup driver. All else stays, comments too."""
    try:
        document = tomlkit.parse(current or "")
    except TOMLKitError as error:
        raise Failure(f"{paths.CONTAINERD_CONFIG} is not valid TOML: {error}.", "Repair it.") from None
    settings = document.unwrap()
    version = settings.get("version", 1 if "plugins" in settings else 2)
    plugin = {1: "cri", 2: CRI_PLUGIN}.get(version, RUNTIME_PLUGIN)
    runc = ["plugins", plugin, "containerd", "runtimes", "runc"]
    disabled = settings.get("disabled_plugins", [])
    still_disabled = [name for name in disabled if name not in ("cri", CRI_PLUGIN, RUNTIME_PLUGIN)]
    driver_differs = bool(_look_up(settings, [*runc, "options", "SystemdCgroup"])) != systemd_cgroups
    if still_disabled == disabled and not driver_differs:
        return current

    if still_disabled != disabled:
        document["disabled_plugins"] = still_disabled
    if version > 1:
        document["version"] = version
    if driver_differs:
        if not _look_up(settings, [*runc, "runtime_type"]):
            _set(document, [*runc, "runtime_type"], "io.containerd.runc.v2")  # 1.x forgets its default
        _set(document, [*runc, "options", "SystemdCgroup"], systemd_cgroups)
    return tomlkit.dumps(document)


def _look_up(table: Any, keys: list[str]) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _set(table: Any, keys: list[str], value: object) -> None:
    """Creates the tables on the way."""
    key, *rest = keys
    if not rest:
        table[key] = value
    elif key in table:
        _set(table[key], rest, value)
    else:
        inner = tomlkit.table(is_super_table=len(rest) > 1)
        _set(inner, rest, value)
        table[key] = inner
