"""Editing containerd's config.toml, in any version of its format."""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.documents import dig
from provisioning.state.containerd_settings import (
    CRI_NAMES,
    CRI_PLUGIN,
    IMAGES_PLUGIN,
    RUNC_TYPE,
    RUNTIME_PLUGIN,
    ContainerdSettings,
)

Changes = dict[tuple[str, ...], object]  # new TOML values, by key path


@dataclass(frozen=True)
class Defaults:
    """Values for the settings that the host's file leaves unset."""

    version: int = 2  # the newest format that containerd 1.7 reads
    pause_image: str = ""
    cni_plugins: str = ""
    registries: str = ""


@dataclass(frozen=True)
class Required:
    """Values that replace those in the host's file. An empty value requires nothing."""

    default_runtime: str = ""  # the runtime that needs the cgroup driver, if an imported file chooses it
    cni_plugins: str = ""
    only_registry_folder: bool = False  # whether `Defaults.registries` replaces a list that includes it


def containerd_config(
    current: str | None,
    *,
    systemd_cgroups: bool,
    defaults: Defaults = Defaults(),
    required: Required = Required(),
) -> str | None:
    """Return the file with CRI enabled and the kubelet's cgroup driver set.

    Everything else is kept, including comments.
    """
    try:
        settings = tomllib.loads(current or "")
        changes = _changes(settings, systemd_cgroups, defaults, required)
        for keys, value in changes.items():
            reduce(lambda table, key: table.setdefault(key, {}), keys[:-1], settings)[keys[-1]] = value
    except tomllib.TOMLDecodeError as error:
        raise Failure(
            f"{paths.CONTAINERD_CONFIG} is not valid TOML: {error}.",
            "Fix the file on the host.",
            about=current,
        ) from None
    except (AttributeError, TypeError):
        raise Failure(
            f"{paths.CONTAINERD_CONFIG} has a value of the wrong type.",
            "Fix the file on the host.",
            about=current,
        ) from None
    if not changes:
        return current
    # tomlkit can misplace a table that it adds among dotted keys, so parse the result to verify it.
    for edit in (_set_in_place, _set_at_the_end):
        with suppress(TOMLKitError, ValueError):
            if tomllib.loads(text := edit(current or "", changes)) == settings:
                return text
    wanted = ", ".join(f"{tomlkit.key(keys).as_string()} = {json.dumps(changes[keys])}" for keys in changes)
    raise Failure(
        f"{paths.CONTAINERD_CONFIG} cannot be edited safely.",
        f"Set these values in the file by hand: {wanted}.",
        about=current,
    )


def _changes(
    settings: dict[str, Any], systemd_cgroups: bool, defaults: Defaults, required: Required
) -> Changes:
    disabled = settings.get("disabled_plugins", [])
    still_disabled = [name for name in disabled if name not in CRI_NAMES]
    # Only version 1 of the format uses short plugin names.
    is_old = "plugins" in settings or any("." not in name for name in still_disabled)
    version = settings.get("version", 1 if is_old else defaults.version)
    plugin = RUNTIME_PLUGIN if version > 2 else CRI_PLUGIN if version == 2 else "cri"

    changes: Changes = {}
    if still_disabled != disabled:
        changes["disabled_plugins",] = still_disabled
    changes |= _cgroup_driver(settings, plugin, systemd_cgroups, required.default_runtime)
    changes |= _missing_defaults(settings, version, plugin, defaults)
    changes |= _replacements(settings, version, plugin, defaults, required)
    if changes and version > 1 and "version" not in settings:
        return {("version",): version, **changes}
    return changes


def _cgroup_driver(settings: dict[str, Any], plugin: str, is_systemd: bool, default_runtime: str) -> Changes:
    """Set the driver of the default runtime, and of every other runtime that a RuntimeClass could name."""
    own, runtimes = ContainerdSettings(settings), ("plugins", plugin, "containerd", "runtimes")
    names = dict.fromkeys([default_runtime or own.default_runtime, *(dig(settings, *runtimes) or {})])
    changes: Changes = {}
    for name in filter(own.is_like_runc, names):
        if bool(dig(settings, *runtimes, name, "options", "SystemdCgroup")) != is_systemd:
            if not dig(settings, *runtimes, name, "runtime_type"):
                # containerd 1.x drops its default runtime_type once this table exists.
                changes[*runtimes, name, "runtime_type"] = RUNC_TYPE
            changes[*runtimes, name, "options", "SystemdCgroup"] = is_systemd
    return changes


def _replacements(
    settings: dict[str, Any], version: int, plugin: str, defaults: Defaults, required: Required
) -> Changes:
    wanted: Changes = {}
    if folder := required.cni_plugins:
        cni = ("plugins", plugin, "cni")
        listed = dig(settings, *cni, "bin_dirs")
        wanted |= {(*cni, "bin_dirs"): [folder, *listed]} if listed else {(*cni, "bin_dir"): folder}
    if required.only_registry_folder and defaults.registries:
        wanted["plugins", IMAGES_PLUGIN if version > 2 else plugin, "registry", "config_path"] = (
            defaults.registries
        )
    return {keys: value for keys, value in wanted.items() if dig(settings, *keys) != value}


def _missing_defaults(settings: dict[str, Any], version: int, plugin: str, defaults: Defaults) -> Changes:
    images = ("plugins", IMAGES_PLUGIN if version > 2 else plugin)
    pause = ("pinned_images", "sandbox") if version > 2 else ("sandbox_image",)
    wanted = {(*images, *pause): defaults.pause_image}
    if not dig(settings, "plugins", plugin, "cni", "bin_dirs"):
        wanted["plugins", plugin, "cni", "bin_dir"] = defaults.cni_plugins if version <= 2 else ""
    if defaults.registries:
        _refuse_other_mirrors(dig(settings, *images, "registry") or {}, defaults.registries)
        wanted[*images, "registry", "config_path"] = defaults.registries
    return {keys: value for keys, value in wanted.items() if value and not dig(settings, *keys)}


def _refuse_other_mirrors(registry: dict[str, Any], folder: str) -> None:
    """Fail if the file's registry settings conflict with the mirrors in `folder`.

    containerd does not start if inline settings are mixed with `config_path`, and it ignores `folder` if
    `config_path` does not include it.
    """
    has_tls = any("tls" in one for one in registry.get("configs", {}).values())
    if registry.get("mirrors") or has_tls or folder not in (registry.get("config_path") or folder).split(":"):
        raise Failure(
            f"{paths.CONTAINERD_CONFIG} has registry settings that conflict with the cluster's "
            "registry_mirrors.",
            f"Move those settings to {folder}, or clear the cluster's registry_mirrors.",
            about=registry,
        )


def _set_in_place(text: str, changes: Changes) -> str:
    document = tomlkit.parse(text)
    for keys, value in changes.items():
        _set(document, keys, value)
    return tomlkit.dumps(document)


def _set_at_the_end(text: str, changes: Changes) -> str:
    in_tables = {keys: value for keys, value in changes.items() if len(keys) > 1}
    at_the_top: Changes = {keys: value for keys, value in changes.items() if len(keys) == 1}
    return f"{_set_in_place(text, at_the_top)}\n{_set_in_place('', in_tables)}"


def _set(table: Any, keys: Sequence[str], value: object) -> None:
    """Set a nested value, and create any missing tables above it."""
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
