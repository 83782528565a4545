"""Finding the files that a snapshot has saved from the cluster's hosts."""

import re
from dataclasses import dataclass, field

from provisioning.remote import paths
from provisioning.remote.issuing import Pair
from provisioning.snapshots.archive import Pki

SHARED = ("ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key")
ETCD_CAS = ((paths.ETCD_CA, paths.ETCD_CA_KEY), (paths.STACKED_ETCD_CA, paths.STACKED_ETCD_CA_KEY))
# These name the old host or the old etcd, so a new host gets its own.
OF_ONE_HOST = (
    *(f"{paths.PKI}/{start}" for start in ("apiserver", "front-proxy-client", "etcd/", "external-etcd/")),
    *(f"{paths.ETCD_FOLDER}/", paths.virtual_ip_files("api")[0]),
)


@dataclass(frozen=True)
class SavedFiles:
    by_host: Pki = field(repr=False)

    @property
    def of_control_plane(self) -> dict[str, str]:
        return next(iter(self.by_host.values()), {})  # the control-plane node is saved first

    @property
    def ca(self) -> str:
        return self.of_control_plane.get(paths.CA_CERTIFICATE, "")

    @property
    def missing(self) -> list[str]:
        """The CAs and keys that a new control plane needs, and that the snapshot lacks."""
        return [path for name in SHARED if (path := f"{paths.PKI}/{name}") not in self.of_control_plane]

    @property
    def shared(self) -> dict[str, str]:
        """The files that every control-plane node has."""
        return {
            path: text for path, text in self.of_control_plane.items() if not path.startswith(OF_ONE_HOST)
        }

    @property
    def encryption_path(self) -> str:
        kind = re.compile(r"""kind["']?: *["']?EncryptionConfiguration""")
        return next((path for path, text in self.of_control_plane.items() if kind.search(text)), "")

    @property
    def etcd_ca(self) -> Pair | None:
        """None if another installer keeps the key of etcd's CA."""
        for files in self.by_host.values():
            for certificate, key in ETCD_CAS:
                if certificate in files and key in files:
                    return Pair(files[certificate], files[key])
        return None

    @property
    def all_certificates(self) -> str:
        texts = (text for files in self.by_host.values() for text in files.values())
        return "\n".join(text for text in texts if text.lstrip().startswith("-----BEGIN CERTIFICATE"))

    def first(self, path: str) -> str:
        return next((files[path] for files in self.by_host.values() if path in files), "")
