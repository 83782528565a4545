"""Waiting until the volumes of evicted pods are detached, so that another node can attach them."""

from collections.abc import Iterator

from controlplane.errors import some_of
from provisioning.engine.step import Done, StepRef, Verdict
from provisioning.remote.kube import Object
from provisioning.state.objects import is_ready
from provisioning.state.pods import is_terminating
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.node.drain import Drain, pods_on
from provisioning.steps.node.own_node import find_own_node


def persistent_volumes_of(ctx: Context, pod: Object) -> Iterator[str]:
    claims = f"/api/v1/namespaces/{pod['metadata']['namespace']}/persistentvolumeclaims"
    for volume in pod["spec"].get("volumes") or []:
        generated = f"{pod['metadata']['name']}-{volume['name']}" if "ephemeral" in volume else None
        name = volume.get("persistentVolumeClaim", {}).get("claimName", generated)
        if bound_to := name and (ctx.kube.get(f"{claims}/{name}") or {}).get("spec", {}).get("volumeName"):
            yield bound_to


def left_attached(ctx: Context, node: Object) -> list[str]:
    """Return the volumes that are attached to the Node, although no pod that stays there uses them."""
    attachments = ctx.kube.list("/apis/storage.k8s.io/v1/volumeattachments")
    here = (one["spec"] for one in attachments if one["spec"]["nodeName"] == node["metadata"]["name"])
    names = {spec["source"].get("persistentVolumeName") for spec in here} - {None}
    for pod in pods_on(ctx, node) if names else ():
        if not is_terminating(pod) and pod["status"].get("phase") not in ("Succeeded", "Failed"):
            names -= set(persistent_volumes_of(ctx, pod))
    # Volumes such as iSCSI's have no VolumeAttachment.
    listed = {one["name"] for one in node["status"].get("volumesAttached") or []}
    unused = listed - set(node["status"].get("volumesInUse") or [])
    return sorted([*names, *(name for name in unused if not name.startswith("kubernetes.io/csi/"))])


class VolumesDetached(WaitUntil):
    name = "volumes-detached"
    title = "Wait for the evicted pods' volumes to be detached"
    what = "the volumes to be detached"
    remedy = "Check `kubectl get volumeattachments` and the storage driver's logs, then resume the run."
    repeats_on_resume = True

    def __init__(self, after: StepRef = Drain, *, is_fenced: bool = False) -> None:
        self.depends_on, self.is_fenced = [after], is_fenced

    def check(self, ctx: Context) -> Verdict:
        node = find_own_node(ctx)
        if node is None or is_ready(node) or self.is_fenced:
            return super().check(ctx)
        # Kubernetes detaches a volume only once the kubelet has unmounted it, so waiting would not help.
        names = some_of(left_attached(ctx, node), 10)
        return Done(names and f"{ctx.node} is NotReady, so these volumes stay attached: {names}.")

    def unmet(self, ctx: Context) -> str:
        names = left_attached(ctx, node) if (node := find_own_node(ctx)) else []
        return f"Still attached: {some_of(names, 10)}." if names else ""
