"""Moving a running etcd to another layout, member by member."""

from provisioning.remote import paths
from provisioning.remote.declared_facts import declare

declare(
    files=[paths.STANDBY_ETCD_MANIFEST],
    paths=[paths.STACKED_ETCD_PKI, *paths.STACKED_CLIENT_FILES, paths.ETCD_CLIENT_FOLDER],
)
