"""A kubelet's effective settings, read from its command line, its configuration file or its Node."""

import re
from collections.abc import Callable, Mapping, Sequence
from ipaddress import ip_address

from django.utils.functional import cached_property  # Python 3.11's has one lock for all runs

from nodes.validators import is_ip
from provisioning.remote.facts import parse_flags
from provisioning.remote.kube import Object
from provisioning.state.kubelets import config_file, k3s_settings
from provisioning.state.kubelets.base import Kubelet
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.state.objects import addresses_of, annotations_of
from provisioning.state.unit_environment import Sourced, command_of, environment_of

# A kubelet sets this annotation only if it uses an external cloud provider.
PROVIDED_NODE_IP = "alpha.kubernetes.io/provided-node-ip"

ReadFiles = Callable[[Sequence[str]], Mapping[str, str]]  # the paths may contain `*`


class Settings:
    """A kubelet's effective settings. For a stopped kubelet, these are the settings it would start with."""

    def __init__(self, kubelet: Kubelet, node: Object | None, read_files: ReadFiles) -> None:
        self._kubelet, self._facts, self._node = kubelet, kubelet.facts, node
        self._unit, self._read_files = self._facts.units[kubelet.unit], read_files

    def value_of(self, name: str) -> str | None:
        """Return the effective value of a flag, or None if nothing sets it."""
        if name == "provider-id" and self._node and (known := self._node["spec"].get("providerID")):
            return str(known)  # a Node's providerID is immutable, whatever the flag says
        flag = self._flags.get(name)
        if name == "node-ip" and self._node and flag in (None, "", "0.0.0.0", "::"):
            return ",".join(addresses_of(self._node, "InternalIP")) or None
        if name == "cloud-provider":  # k3s sets this flag itself, unless its cloud controller is disabled
            is_implied = (
                self._kubelet.is_k3s and self._node and PROVIDED_NODE_IP in annotations_of(self._node)
            )
            return flag or ("external" if is_implied else None)
        if flag is None and (configured := self._configured(name)):
            return configured.value
        return flag

    def has(self, name: str, desired: str) -> bool:
        found = self.value_of(name)
        if found is None:
            return not desired
        if name == "node-ip":
            return _addresses(desired) <= _addresses(found)
        return config_file.satisfies(name, found, desired)

    def unread_file(self, name: str) -> str:
        """Return the file that sets this flag if it was written after the kubelet started, or ""."""
        if self._kubelet.is_k3s:
            files, setting = self._facts.files, rf"(?<![\w])(?<!\w-){re.escape(name)}[=:]"
            sources = [path for path in k3s_settings.config_files(files) if re.search(setting, files[path])]
        else:
            configured = None if name in self._flags else self._configured(name)
            sources = [configured.source] if configured else []
        newer = (one for one in sources if int(self._facts.changed_at.get(one, 0)) > self._unit.started_at)
        return next(newer, "") if self._unit.active else ""

    @cached_property
    def _flags(self) -> dict[str, str]:
        if isinstance(self._kubelet, K3sKubelet):  # the kubelet runs inside the k3s process
            settings = self._kubelet.settings
            flags = {"node-ip": ",".join(settings.get("node-ip", []))}
            return flags | parse_flags([f"--{one.lstrip('-')}" for one in settings.get("kubelet-arg", [])])
        if self._facts.kubelet_flags:
            return self._facts.kubelet_flags
        environment = environment_of(self._unit, self._read(self._unit.environment_files))
        return parse_flags([word.value for word in command_of(self._unit, environment)])

    @cached_property
    def _configuration_files(self) -> dict[str, object]:
        """The kubelet's configuration file and its drop-ins, by path. A later file overrides an earlier."""
        main, folder = self._flags.get("config"), self._flags.get("config-dir")
        files = self._read([main] if main else [])
        files |= sorted(self._read_files([f"{folder}/*.conf"]).items()) if folder else []
        return {path: config_file.parse(text) for path, text in files.items()}

    def _configured(self, name: str) -> Sourced | None:
        for path, document in reversed(self._configuration_files.items()):
            if (value := config_file.value_of(name, document)) is not None:
                return Sourced(value, path)
        return None

    def _read(self, paths: Sequence[str]) -> dict[str, str]:
        undeclared = [path for path in paths if path not in self._facts.files]
        files = {**self._facts.files, **(self._read_files(undeclared) if undeclared else {})}
        return {path: files[path] for path in paths if path in files}


def _addresses(text: str) -> set[object]:
    return {ip_address(one) for one in text.split(",") if is_ip(one)}
