"""Installing, starting and removing YurtHub, and pointing the kubelet at it."""

from provisioning.remote import paths
from provisioning.remote.declared_facts import declare

declare(
    certificates=[paths.HUB_CERTIFICATE],
    paths=[paths.HUB_BINARY, paths.KEPT_HUB_BINARY, paths.HUB_FOLDER, paths.HUB_CACHE, paths.HUB_BOOTSTRAP],
)
