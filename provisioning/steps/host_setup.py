"""Making a host fit to join: kernel settings, containerd, kubeadm and the kubelet."""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import tomlkit
import yaml
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from provisioning.engine.step import Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import artifacts, paths
from provisioning.steps.context import Context, Step
from provisioning.steps.kinds import Binary, Contents, Files, RestoreFiles, Unit
from provisioning.steps.scripts import script, unit_file

CRI_PLUGIN = "io.containerd.grpc.v1.cri"
RUNTIME_PLUGIN = "io.containerd.cri.v1.runtime"  # takes over its settings from version 3 of the file

Changes = dict[tuple[str, ...], object]  # values in a TOML file, by the keys that lead to them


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
    return artifacts.kubernetes(program, ctx.version, ctx.facts.architecture)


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
    if not ctx.cluster.endpoint:  # this run creates it
        return ctx.run.params["kubelet_config"]
    stored = ctx.kube.get("/api/v1/namespaces/kube-system/configmaps/kubelet-config")
    return yaml.safe_load(stored["data"]["kubelet"]) if stored else {}


def containerd_files(ctx: Context) -> Contents:
    systemd = kubelet_configuration(ctx).get("cgroupDriver", "systemd") == "systemd"
    current = ctx.facts.files.get(paths.CONTAINERD_CONFIG)
    return {paths.CONTAINERD_CONFIG: containerd_config(current, systemd_cgroups=systemd)}


def containerd_config(current: str | None, *, systemd_cgroups: bool) -> str | None:
    """The file with the CRI on and the kubelet's cgroup driver. All else stays, comments too."""
    try:
        settings = tomllib.loads(current or "")
        changes = _containerd_changes(settings, systemd_cgroups)
        for keys, value in changes.items():
            reduce(lambda table, key: table.setdefault(key, {}), keys[:-1], settings)[keys[-1]] = value
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"{paths.CONTAINERD_CONFIG} is not valid TOML: {error}.", "Repair it.") from None
    except (AttributeError, TypeError):
        raise Failure(f"{paths.CONTAINERD_CONFIG} has a value of the wrong type.", "Repair it.") from None
    if not changes:
        return current
    # tomlkit can misplace a table that it adds among dotted keys, so the result is read back.
    for edit in (_set_in_place, _set_at_the_end):
        with suppress(TOMLKitError, ValueError):
            if tomllib.loads(text := edit(current or "", changes)) == settings:
                return text
    wanted = ", ".join(f"{tomlkit.key(keys).as_string()} = {json.dumps(changes[keys])}" for keys in changes)
    raise Failure(f"{paths.CONTAINERD_CONFIG} cannot be edited safely.", f"Set by hand: {wanted}.")


def _containerd_changes(settings: dict[str, Any], systemd_cgroups: bool) -> Changes:
    disabled = settings.get("disabled_plugins", [])
    still_disabled = [name for name in disabled if name not in ("cri", CRI_PLUGIN, RUNTIME_PLUGIN)]
    # Only version 1 knows plugins by short names.
    is_old = "plugins" in settings or any("." not in name for name in still_disabled)
    version = settings.get("version", 1 if is_old else 2)
    plugin = RUNTIME_PLUGIN if version > 2 else CRI_PLUGIN if version == 2 else "cri"
    runc = ("plugins", plugin, "containerd", "runtimes", "runc")

    changes: Changes = {}
    if still_disabled != disabled:
        changes["disabled_plugins",] = still_disabled
    if bool(_look_up(settings, [*runc, "options", "SystemdCgroup"])) != systemd_cgroups:
        if not _look_up(settings, [*runc, "runtime_type"]):
            changes[*runc, "runtime_type"] = "io.containerd.runc.v2"  # 1.x forgets its default
        changes[*runc, "options", "SystemdCgroup"] = systemd_cgroups
    if changes and version > 1 and "version" not in settings:
        return {("version",): version, **changes}
    return changes


def _set_in_place(text: str, changes: Changes) -> str:
    document = tomlkit.parse(text)
    for keys, value in changes.items():
        _set(document, keys, value)
    return tomlkit.dumps(document)


def _set_at_the_end(text: str, changes: Changes) -> str:
    in_tables = {keys: value for keys, value in changes.items() if len(keys) > 1}
    at_the_top: Changes = {keys: value for keys, value in changes.items() if len(keys) == 1}
    return f"{_set_in_place(text, at_the_top)}\n{_set_in_place('', in_tables)}"


def _look_up(table: Any, keys: list[str]) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _set(table: Any, keys: Sequence[str], value: object) -> None:
    """Creates the tables on the way."""
    key, *rest = keys
    if not rest:
        table[key] = value
    elif key in table:
        _set(table[key], rest, value)
    else:
        is_inline = isinstance(table, InlineTable)
        inner = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table=len(rest) > 1)
        _set(inner, rest, value)
        table[key] = inner
