"""etcd: its health and topology, adding and removing members, snapshots and restores."""

from provisioning.remote import paths
from provisioning.remote.declared_facts import declare

declare(
    files=[paths.ETCD_SETTINGS, paths.ETCD_UNIT, paths.ETCD_CA, paths.ETCD_CERTIFICATE],
    paths=[
        *(paths.ETCD_FOLDER, paths.ETCD_KEY, paths.ETCD_CA_KEY, paths.ETCD_DATA, f"{paths.ETCD_DATA}/member"),
        *(paths.ETCD_HOME, f"{paths.ETCD_PROGRAMS}/*", paths.FORMER_ETCD_PROGRAMS),
    ],
    programs=["etcd", "etcdutl"],
    units=["etcd-member"],
)
