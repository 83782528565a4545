"""A host's CNI configuration and plugins, and what the cluster's pod network needs of them."""

from dataclasses import dataclass

from nodes.manifests import parse_manifests
from provisioning.remote import artifacts, paths, sections
from provisioning.scripts import script
from provisioning.state import membership, pod_networks, runtime
from provisioning.state.containerd_settings import ContainerdSettings
from provisioning.state.pod_networks import CniConfig, PodNetwork
from provisioning.steps.base.context import Context
from provisioning.steps.host import runtime_in_effect

DEBIAN_PLUGINS = "/usr/lib/cni"
USUAL_FOLDERS = (paths.CNI_PLUGINS, DEBIAN_PLUGINS, "/usr/libexec/cni")


def pod_network(ctx: Context) -> PodNetwork:
    """Return the cluster's pod network, or the network that this run will install."""
    installed = PodNetwork.of(ctx.kube.list("/apis/apps/v1/daemonsets") if ctx.cluster.endpoint else [])
    if installed.daemon_sets or not ctx.inputs.blueprint:
        return installed
    if known := pod_networks.PRESETS.get(ctx.blueprint.pod_network):
        return known
    return PodNetwork.of(
        one for one in parse_manifests(ctx.blueprint.manifests) if one["kind"] == "DaemonSet"
    )


@dataclass(frozen=True)
class Cni:
    network: PodNetwork
    configs: list[CniConfig]
    folders: list[str]  # where the runtime looks for plugins
    plugins: dict[str, set[str]]  # by folder, for `folders` and the usual other places
    real_paths: dict[str, str]
    is_joined: bool
    for_every_pod: frozenset[str] = frozenset()  # what the runtime calls, whatever the configuration names

    @property
    def active(self) -> CniConfig | None:
        return next(iter(self.configs), None)

    @property
    def has_no_network(self) -> bool:
        return not (self.configs or self.network.daemon_sets)

    def lacks(self, names: set[str], folders: list[str]) -> list[str]:
        return sorted(names.difference(*(self.plugins[folder] for folder in folders)))

    @property
    def in_use(self) -> set[str]:
        """The plugins that the runtime calls to start a pod with the active configuration."""
        return self.active.programs | self.for_every_pod if self.active else set()

    @property
    def missing_for_pods(self) -> list[str]:
        return self.lacks(self.in_use, self.folders)

    @property
    def needed(self) -> set[str]:
        """The standard plugins that the host needs. Networks other than Flannel bring their own."""
        is_open = self.has_no_network and not self.is_joined  # Flannel may be installed later
        for_network = pod_networks.FOR_FLANNEL if self.network.is_flannel or is_open else set()
        return (set(for_network) | self.in_use) & set(artifacts.CNI_PLUGINS)

    @property
    def better_folder(self) -> str:
        """The folder that the runtime must search instead of its present folders, or "" if they will do."""
        if self.is_joined and not self.missing_for_pods:
            return ""
        is_debians = self.has_no_network and self.folders == [DEBIAN_PLUGINS]
        wanted = self.network.plugin_folder or (paths.CNI_PLUGINS if is_debians else "")
        searched = {self.real_paths[folder] for folder in self.folders}
        return wanted if wanted and self.real_paths[wanted] not in searched else ""


def read(ctx: Context) -> Cni:
    return ctx.with_facts(_read)


def _read(ctx: Context) -> Cni:
    network, networks, folders = pod_network(ctx), paths.CNI_NETWORKS, list(USUAL_FOLDERS)
    for_every_pod: frozenset[str] = frozenset()
    if runtime.of(ctx.facts) == runtime.CONTAINERD:
        settings = runtime_in_effect.containerd(ctx).settings
        networks, folders = settings.network_folder, _plugin_folders(ctx)
        if not settings.of_cri("cni", "use_internal_loopback"):
            for_every_pod = frozenset({"loopback"})
    listed = dict.fromkeys(filter(None, [*folders, network.plugin_folder, *USUAL_FOLDERS]))
    reading = script("cni", mark=sections.MARK, networks=networks, folders="\n".join(listed))
    found = sections.split(ctx.shell.read(reading))
    lines = {folder: text.splitlines() for folder, text in sections.of_kind(found, "folder").items()}
    return Cni(
        network,
        CniConfig.all_in(sections.of_kind(found, "file")),
        folders,
        plugins={folder: set(names) for folder, (_, *names) in lines.items()},
        real_paths={folder: real_path for folder, (real_path, *_) in lines.items()},
        is_joined=membership.is_joined(ctx.facts),
        for_every_pod=for_every_pod,
    )


def _plugin_folders(ctx: Context) -> list[str]:
    """A containerd that Nodeyard installs will get `bin_dir`, so the default of its build does not count."""
    in_effect = runtime_in_effect.containerd(ctx)
    if runtime.is_managed(ctx.facts) and not membership.is_joined(ctx.facts):
        main = ContainerdSettings.parse(ctx.facts.files.get(paths.CONTAINERD_CONFIG, ""))
        files = (main, *in_effect.imported.values())
        if not any(one.of_cri("cni", "bin_dir") or one.of_cri("cni", "bin_dirs") for one in files):
            return [paths.CNI_PLUGINS]
    return in_effect.settings.plugin_folders
