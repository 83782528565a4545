"""Reading containerd's settings, from one file or from `containerd config dump`, in any format version."""

import tomllib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from provisioning.remote import paths
from provisioning.remote.documents import dig

CRI_PLUGIN = "io.containerd.grpc.v1.cri"
# From version 3 of the format, these two plugins hold the CRI plugin's settings.
RUNTIME_PLUGIN, IMAGES_PLUGIN = "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
CRI_NAMES = ("cri", CRI_PLUGIN, RUNTIME_PLUGIN, IMAGES_PLUGIN)
RUNC_TYPE = "io.containerd.runc.v2"


@dataclass(frozen=True)
class ContainerdSettings:
    document: dict[str, Any] = field(repr=False)  # it can contain registry passwords

    @classmethod
    @lru_cache(maxsize=16)  # most hosts have the same text
    def parse(cls, text: str) -> "ContainerdSettings":
        """Parse TOML. Invalid text gives containerd's defaults."""
        try:
            return cls(tomllib.loads(text))
        except tomllib.TOMLDecodeError:
            return cls({})

    def get(self, *keys: str) -> Any:
        return dig(self.document, *keys)

    def of_cri(self, *keys: str) -> Any:
        """Return a CRI setting from whichever plugin has it, or None."""
        values = (self.get("plugins", plugin, *keys) for plugin in reversed(CRI_NAMES))
        return next((value for value in values if value is not None), None)

    @property
    def has_cri_settings(self) -> bool:
        return self.of_cri() is not None

    @property
    def is_cri_disabled(self) -> bool:
        return any(name in CRI_NAMES for name in self.get("disabled_plugins") or [])

    @property
    def address(self) -> str:
        in_version_4 = self.get("plugins", "io.containerd.server.v1.grpc", "address")
        return str(in_version_4 or self.get("grpc", "address") or "")

    @property
    def root(self) -> str:
        return str(self.get("root") or "/var/lib/containerd")

    @property
    def imports(self) -> list[str]:
        return [str(one) for one in self.get("imports") or []]

    @property
    def default_runtime(self) -> str:
        return str(self.of_cri("containerd", "default_runtime_name") or "runc")

    def of_runtime(self, name: str, *keys: str) -> Any:
        return self.of_cri("containerd", "runtimes", name, *keys)

    def is_like_runc(self, name: str) -> bool:
        """Whether the runtime takes the option SystemdCgroup. Kata and gVisor, for example, do not."""
        return (self.of_runtime(name, "runtime_type") or RUNC_TYPE).startswith("io.containerd.runc.")

    @property
    def cgroup_driver(self) -> str:
        """The cgroup driver of the default runtime, or "" if that runtime has none."""
        if not self.is_like_runc(self.default_runtime):
            return ""
        return "systemd" if self.of_runtime(self.default_runtime, "options", "SystemdCgroup") else "cgroupfs"

    @property
    def pause_image(self) -> str:
        return str(self.of_cri("pinned_images", "sandbox") or self.of_cri("sandbox_image") or "")

    @property
    def plugin_folders(self) -> list[str]:
        single = self.of_cri("cni", "bin_dir")
        return [single] if single else list(self.of_cri("cni", "bin_dirs") or [paths.CNI_PLUGINS])

    @property
    def network_folder(self) -> str:
        return str(self.of_cri("cni", "conf_dir") or paths.CNI_NETWORKS)

    @property
    def takes_one_registry_folder(self) -> bool:
        """From 2.1, containerd pulls through a service that takes a list of folders for one folder's name."""
        return self.of_cri("use_local_image_pull") is False

    @property
    def registry_folders(self) -> list[str]:
        listed = str(self.of_cri("registry", "config_path") or "")
        return [listed] if self.takes_one_registry_folder else listed.split(":")
