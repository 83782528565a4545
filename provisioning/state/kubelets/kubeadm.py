"""The kubelet as kubeadm sets it up: a separate systemd unit that reads its flags from files."""

from collections.abc import Mapping
from functools import lru_cache

from provisioning.remote import paths, pki
from provisioning.remote.facts import Facts
from provisioning.scripts import script
from provisioning.state.kubelets import flags_file, old_wirings
from provisioning.state.kubelets.base import HUB_PROXY, Contents, Kubelet, Wiring
from provisioning.state.kubelets.redirect_flags import has_redirect, with_redirect, without_redirect

TRACES = (
    *(paths.KUBELET_KUBECONFIG, paths.BOOTSTRAP_KUBECONFIG, paths.CA_CERTIFICATE),
    *(paths.KUBELET_FLAGS, paths.KUBELET_CERTIFICATE),
)

_parsed = lru_cache(maxsize=256)(pki.Kubeconfig.parse)  # most steps need it, and parsing YAML is slow


def _awaits_first_certificate(facts: Facts) -> bool:
    """A kubelet writes its kubeconfig as soon as it starts, before the cluster has issued its certificate."""
    is_named = paths.KUBELET_CERTIFICATE in facts.files.get(paths.KUBELET_KUBECONFIG, "")
    return is_named and facts.has(paths.BOOTSTRAP_KUBECONFIG) and not facts.has(paths.KUBELET_CERTIFICATE)


class KubeadmKubelet(Kubelet):
    unit = "kubelet"
    manifests = paths.MANIFESTS
    restart = script("restart-kubelet")

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        files = facts.files
        self.kubeconfig = _parsed(files.get(paths.KUBELET_KUBECONFIG, ""))
        self.server = self.kubeconfig.server
        self.is_joined = bool(self.server) and not _awaits_first_certificate(facts)
        self.has_traces = any(map(facts.has, TRACES))
        found = {
            Wiring.FLAGS: has_redirect(files.get(paths.KUBELET_FLAGS, "")),
            Wiring.DROP_IN: any(map(has_redirect, old_wirings.drop_ins(files).values())),
            Wiring.KUBECONFIG: self.server.rstrip("/") == HUB_PROXY,
        }
        self.wirings = [wiring for wiring, is_there in found.items() if is_there]
        hub_ca = files.get(paths.HUB_CA, "") if found[Wiring.KUBECONFIG] else ""
        self.ca = self.kubeconfig.ca or files.get(paths.CA_CERTIFICATE, "") or hub_ca
        self.certificate = files.get(paths.KUBELET_CERTIFICATE) or self.kubeconfig.certificate_and_key
        in_use = facts.kubelet_flags.get("kubeconfig")
        self.runs_behind_hub = in_use == paths.HUB_KUBECONFIG or bool(in_use and found[Wiring.KUBECONFIG])
        self.switched_at = facts.changed_at.get(paths.KUBELET_FLAGS, 0)

    def through_hub(self) -> Contents:
        return {paths.KUBELET_FLAGS: with_redirect(self.facts.files.get(paths.KUBELET_FLAGS, ""))}

    def direct(self, own_kubeconfig: str) -> Contents:
        files: dict[str, str | None] = {}
        flags, embedded = self.facts.files.get(paths.KUBELET_FLAGS), self.kubeconfig.certificate_and_key
        if Wiring.KUBECONFIG in self.wirings or (embedded and not pki.is_current(embedded)):
            files[paths.KUBELET_KUBECONFIG] = own_kubeconfig
            flags = flags and old_wirings.with_rotation(flags)
        if {Wiring.DROP_IN, Wiring.KUBECONFIG} & set(self.wirings):
            files = old_wirings.restored_drop_ins(self.facts.files) | files
        flags = flags and old_wirings.without_openyurt_labels(without_redirect(flags))
        return {paths.KUBELET_FLAGS: flags, **files}

    def own_flags(self) -> dict[str, str]:
        return flags_file.read(self.facts.files.get(paths.KUBELET_FLAGS, ""))

    def with_flags(self, flags: Mapping[str, str | None]) -> Contents:
        return {paths.KUBELET_FLAGS: flags_file.edited(self.facts.files[paths.KUBELET_FLAGS], flags)}
