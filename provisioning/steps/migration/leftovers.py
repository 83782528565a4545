"""Deleting the files of the former layout, once nothing uses them."""

from provisioning.engine.step import Blocked, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.steps.base.changes import delete_files
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Absent
from provisioning.steps.base.kinds import IfReachable
from provisioning.steps.etcd import install

OF_STACKED = (paths.STACKED_ETCD_PKI, *paths.STACKED_CLIENT_FILES[1:])


class DeleteStandbyManifest(Absent):
    """The switch to a service puts the pod's manifest aside, so a plan cannot find the file yet."""

    def __init__(self) -> None:
        title = "Delete the manifest of the static pod that the service has replaced"
        super().__init__("former-manifest", title, [paths.STANDBY_ETCD_MANIFEST])

    def check(self, ctx: Context) -> Verdict:
        return Needed(delete_files(self.paths)) if ctx.planning else super().check(ctx)


class DeleteKeys(Absent, IfReachable):
    left_undone = "it keeps certificates and keys for etcd."

    def __init__(self, *, stacked: bool) -> None:
        """`stacked` is the layout afterwards."""
        title = "Delete the etcd certificates of the former layout"
        former = [paths.ETCD_CLIENT_FOLDER] if stacked else OF_STACKED
        super().__init__("former-etcd-keys", title, [*former, paths.STANDBY_ETCD_MANIFEST])


class UninstallService(install.Uninstall):
    """Removes the service of a member that now runs as a static pod."""

    title = "Remove the etcd service that the static pod has replaced"

    def check(self, ctx: Context) -> Verdict:
        if not ctx.planning and ctx.facts.has(f"{paths.ETCD_DATA}/member"):
            cause = f"{ctx.node} still has etcd data in {paths.ETCD_DATA}."
            return Blocked([Failure(cause, "Run `etcd-health`, then start a new run.")])
        return super().check(ctx)
