"""Choosing the cause that explains a node's state. A cause is listed before those that follow from it."""

from collections.abc import Sequence
from contextlib import suppress

from provisioning.errors import Failure, Transient
from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context
from provisioning.steps.diagnosis import of_pods, of_runtime, on_host
from provisioning.steps.diagnosis.cause import Cause, Finder

NOT_READY: Sequence[Finder] = (
    on_host.full_disk,
    on_host.runtime_is_down,
    on_host.kubelet_is_down,
    on_host.hub_is_down,
    on_host.expired_certificate,
    on_host.wrong_clock,
    on_host.no_way_to_api_server,
    of_pods.no_network,
    on_host.as_the_kubelet_says,
)
# These keep pods from starting even though the Node is Ready.
NO_PODS: Sequence[Finder] = (
    on_host.full_disk,
    on_host.pressure,
    on_host.no_resolv_conf,
    of_pods.missing_plugins,
    of_runtime.no_runc,
    of_pods.stuck_pods,
    of_runtime.no_pause_image,
)


def first_cause(ctx: Context, node: Object | None, finders: Sequence[Finder]) -> Cause | None:
    """Return the first cause that is found. A broken file on the host does not hide the later causes."""
    for find in finders:
        try:
            if cause := find(ctx, node):
                return cause
        except Transient:
            raise
        except Failure:
            continue
    return None


def why_not_ready(ctx: Context, node: Object | None) -> Cause | None:
    """Return the cause, or None if the host or the cluster cannot be read."""
    with suppress(Transient):
        return first_cause(ctx, node, NOT_READY)
    return None
