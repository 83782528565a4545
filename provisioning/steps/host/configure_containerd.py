"""Giving containerd the settings that the kubelet and the pod network need."""

import json
import re
from collections.abc import Callable, Iterator

from nodes import releases
from nodes.models import Cluster
from provisioning.engine.step import Needed, Verdict, unless
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.facts import Facts
from provisioning.scripts import script
from provisioning.state import membership, runtime
from provisioning.state.containerd_settings import ContainerdSettings
from provisioning.state.kubelets.base import Contents
from provisioning.state.versions import numbers
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files
from provisioning.steps.host import cni, images, kubelet_in_effect, runtime_in_effect
from provisioning.steps.host.containerd_config import Defaults, Required, containerd_config


class Configure(Files):
    """Edits containerd's main file, and restarts containerd unless it has read all of its files."""

    name = "containerd-config"

    def __init__(self) -> None:
        restart = script("restart-if-running", unit="containerd")
        super().__init__(self.name, "Configure containerd", containerd_files, restart, runtime.RESTARTS)

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        if isinstance(verdict, Needed) or runtime.of(ctx.facts) != runtime.CONTAINERD:
            return verdict
        if unread := runtime_in_effect.containerd(ctx).unread_files:
            return Needed(
                self.consequences, report=f"containerd started before {unread[0]} was last written.\n"
            )
        return unless(overridden_settings(ctx)) if ctx.step.changed else verdict


def containerd_files(ctx: Context) -> Contents:
    facts = ctx.facts
    if runtime.of(facts) != runtime.CONTAINERD:
        return {}
    current, systemd = facts.files.get(paths.CONTAINERD_CONFIG), cgroup_driver(ctx) == "systemd"
    # Reading containerd's version costs a round trip, and only matters if the file has no `version` key.
    installed = "" if re.search(r"(?m)^\s*version\s*=", current or "") else _installed_version(ctx)
    wanted, in_effect = (
        defaults(facts, ctx.cluster, installed, _pause_image(ctx)),
        runtime_in_effect.containerd(ctx),
    )
    if in_effect.main_file != paths.CONTAINERD_CONFIG:
        return {}
    required = Required(
        default_runtime=in_effect.settings.default_runtime if in_effect.settings.cgroup_driver else "",
        cni_plugins=cni.read(ctx).better_folder,
        only_registry_folder=in_effect.settings.takes_one_registry_folder,
    )
    edited = containerd_config(current, systemd_cgroups=systemd, defaults=wanted, required=required)
    return {paths.CONTAINERD_CONFIG: edited}


def overridden_settings(ctx: Context) -> Iterator[Failure]:
    """Report the required settings that are not in effect, and that no edit of the main file would fix."""
    if runtime.of(ctx.facts) != runtime.CONTAINERD:
        return
    in_effect = runtime_in_effect.containerd(ctx)
    is_edited = containerd_files(ctx).get(paths.CONTAINERD_CONFIG) != ctx.facts.files.get(
        paths.CONTAINERD_CONFIG
    )
    for setting, is_set_by in _unmet(ctx, in_effect.settings):
        # containerd 1.x replaces a plugin's whole table with the table in an imported file.
        replaces_tables = in_effect.settings.get("version") == 2
        winners = [
            path
            for path, own in in_effect.imported.items()
            if is_set_by(own) or (replaces_tables and own.has_cri_settings)
        ]
        if winners or not is_edited or in_effect.main_file != paths.CONTAINERD_CONFIG:
            path = winners[-1] if winners else in_effect.main_file
            yield Failure(
                f"containerd on {ctx.node} takes its settings from {path}, and the node needs {setting}.",
                f"Set that in {path}, and restart containerd.",
                about=[path, setting],
            )


def _unmet(
    ctx: Context, settings: ContainerdSettings
) -> Iterator[tuple[str, Callable[[ContainerdSettings], object]]]:
    """Yield each required setting that containerd lacks, with a test of whether a file sets it otherwise."""
    name, driver = settings.default_runtime, cgroup_driver(ctx)
    if settings.is_cri_disabled:
        yield "disabled_plugins without the CRI plugin", lambda own: own.is_cri_disabled
    if settings.cgroup_driver not in ("", driver):
        yield (
            f"SystemdCgroup = {json.dumps(driver == 'systemd')} in the options of the runtime {name}",
            lambda own: own.of_runtime(name, "options", "SystemdCgroup") is not None,
        )
    if folder := cni.read(ctx).better_folder:
        yield (
            f'bin_dir = "{folder}", where the pod network puts its CNI plugins',
            lambda own: own.of_cri("cni", "bin_dir") or own.of_cri("cni", "bin_dirs"),
        )
    if ctx.cluster.registry_mirrors and paths.CONTAINERD_REGISTRIES not in settings.registry_folders:
        yield (
            f'config_path = "{paths.CONTAINERD_REGISTRIES}" for the registry mirrors',
            lambda own: own.of_cri("registry", "config_path"),
        )


def cgroup_driver(ctx: Context) -> str:
    """Return the driver that the kubelet has, or that it will have after a join."""
    if membership.is_joined(ctx.facts):
        in_use = kubelet_in_effect.settings(ctx).value_of("cgroup-driver")
        return in_use or str(kubeadm_config.of_kubelets(ctx).get("cgroupDriver", "systemd"))
    return kubelet_in_effect.after_join(ctx, "cgroup-driver") or "systemd"


def defaults(facts: Facts, cluster: Cluster, installed: str, pause_image: str) -> Defaults:
    return Defaults(
        version=3 if numbers(installed or cluster.containerd_version) >= (2,) else 2,
        pause_image=pause_image,
        cni_plugins=paths.CNI_PLUGINS if runtime.is_managed(facts) else "",
        registries=paths.CONTAINERD_REGISTRIES if cluster.registry_mirrors else "",
    )


def _installed_version(ctx: Context) -> str:
    if "containerd" not in ctx.facts.programs:
        # If containerd is installed outside PATH, assume 1.x: every release reads that file format.
        return "" if runtime.is_managed(ctx.facts) else "1"
    output = ctx.shell.read(script("version", program="containerd", word="--version"))
    match = re.search(rb"\d+\.\d+\.\d+", output)
    return match[0].decode() if match else "1"


def _pause_image(ctx: Context) -> str:
    """Return the pause image that kubeadm pulls or a bundle contains. containerd's default often differs."""
    if bundled := [name for name in images.of_kubernetes(ctx) if "/pause:" in name]:
        return bundled[0]
    return _usual_pause_image(ctx) if runtime.is_managed(ctx.facts) else ""


def _usual_pause_image(ctx: Context) -> str:
    return f"{kubeadm_config.image_repository(ctx)}/pause:{releases.of(ctx.version).pause}"


class PauseImage(Files):
    """Corrects the pause image of a containerd that Nodeyard installed, now that kubeadm can be asked."""

    def __init__(self) -> None:
        restart = script("restart-if-running", unit="containerd")
        title = "Give containerd the pause image that kubeadm uses"
        super().__init__("pause-image", title, self._files, restart, runtime.RESTARTS)

    def _files(self, ctx: Context) -> Contents:
        facts, current = ctx.facts, ctx.facts.files.get(paths.CONTAINERD_CONFIG, "")
        if membership.is_joined(facts) or not (runtime.is_managed(facts) and "kubeadm" in facts.versions):
            return {}
        usual, listed = _usual_pause_image(ctx), ctx.shell.read(script("kubeadm-images", version=ctx.version))
        tag = re.search(r"/pause:(\S+)", listed.decode(errors="replace"))
        if not tag or f'"{usual}"' not in current:
            return {}
        return {
            paths.CONTAINERD_CONFIG: current.replace(f'"{usual}"', f'"{usual.rpartition(":")[0]}:{tag[1]}"')
        }
