"""The kubelet that is embedded in k3s. It has no unit or command line, so k3s's settings configure it."""

from collections.abc import Mapping

from provisioning.remote import paths
from provisioning.remote.facts import Facts
from provisioning.scripts import script, unit_file
from provisioning.state.kubelets import k3s_join_file, k3s_settings
from provisioning.state.kubelets.base import KUBELET_PORT, Contents, Kubelet, Wiring


class K3sKubelet(Kubelet):
    is_k3s = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.is_server = facts.units["k3s"].exists and facts.has(paths.K3S_ADMIN_KUBECONFIG)
        self.unit = "k3s" if self.is_server else "k3s-agent"
        self.settings = self.settings_with({})
        self.folder = f"{k3s_settings.last(self.settings, 'data-dir').rstrip('/') or paths.K3S_DATA}/agent"
        self.manifests = f"{self.folder}/pod-manifests"
        self.server = k3s_settings.last(self.settings, "server")
        self.ca = facts.files.get(f"{self.folder}/server-ca.crt", "")
        self.certificate = facts.files.get(f"{self.folder}/client-kubelet.crt", "")
        self.is_joined = bool(self.certificate)
        self.has_traces = self.is_joined or self.is_server or not facts.units[self.unit].stopped
        self.wirings = [Wiring.K3S_CONFIG] if self.would_use_hub({}) else []
        self.switched_at = facts.changed_at.get(paths.K3S_DROP_INS, 0)
        # The embedded kubelet's flags cannot be read, so infer them from the settings and k3s's start time.
        self.runs_behind_hub = facts.has(paths.HUB_KUBECONFIG) and bool(self.wirings) != self.is_outdated
        self.restart = script("restart-k3s", unit=self.unit, drop_ins=paths.K3S_DROP_INS)

    @property
    def runs_under_another_unit(self) -> bool:
        units = self.facts.units
        is_up = KUBELET_PORT in self.facts.listening and units["kubelet"].stopped
        return self.is_joined and is_up and units[self.unit].stopped

    @property
    def is_leftover(self) -> bool:
        """Whether k3s has been stopped and disabled, but not uninstalled."""
        units = (self.facts.units[name] for name in ("k3s", "k3s-agent"))
        is_off = all(unit.stopped and not unit.enabled for unit in units)
        return is_off and not (self.runs_under_another_unit or self.facts.has(paths.K3S_TOKEN))

    def settings_with(self, changes: Contents) -> k3s_settings.Settings:
        files = {path: text for path, text in {**self.facts.files, **changes}.items() if text is not None}
        return k3s_settings.merge(files, self.facts.units[self.unit].command)

    def would_use_hub(self, changes: Contents) -> bool:
        arguments = (
            one.lstrip("-").partition("=") for one in self.settings_with(changes).get("kubelet-arg", [])
        )
        return {name: value for name, _, value in arguments}.get("kubeconfig") == paths.HUB_KUBECONFIG

    def through_hub(self) -> Contents:
        return {paths.K3S_HUB_CONFIG: unit_file("zz-yurthub.yaml")}

    def direct(self, own_kubeconfig: str) -> Contents:
        return {paths.K3S_HUB_CONFIG: None}

    def own_flags(self) -> dict[str, str]:
        return k3s_join_file.read(self.facts.files.get(paths.K3S_JOIN_CONFIG, ""))

    def with_flags(self, flags: Mapping[str, str | None]) -> Contents:
        text = self.facts.files.get(paths.K3S_JOIN_CONFIG, "")
        return {paths.K3S_JOIN_CONFIG: k3s_join_file.edited(text, flags)}
