"""Reading a pod's owner and its state."""

import re

from provisioning.remote.kube import Object
from provisioning.state import placement
from provisioning.state.objects import annotations_of


def controller_of(pod: Object) -> Object | None:
    return next((one for one in pod["metadata"].get("ownerReferences", []) if one.get("controller")), None)


def owner_kind(pod: Object) -> str:
    return (controller_of(pod) or {}).get("kind", "")


def is_exempt_from_drain(pod: Object) -> bool:
    """A DaemonSet's pod would be recreated at once, and a static pod cannot be evicted through the API."""
    return owner_kind(pod) in ("DaemonSet", "Node") or "kubernetes.io/config.mirror" in annotations_of(pod)


def is_terminating(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def selects(selector: Object | None, labels: dict[str, str]) -> bool:
    if selector is None:
        return False
    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(placement.holds(rule, labels) for rule in selector.get("matchExpressions", []))


def container_statuses(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*(status.get("initContainerStatuses") or []), *(status.get("containerStatuses") or [])]


def failing_container(pod: Object) -> Object | None:
    """Return the status of a container that the kubelet has tried to start in vain."""
    reasons = (
        (one, one.get("state", {}).get("waiting", {}).get("reason", "")) for one in container_statuses(pod)
    )
    return next((one for one, reason in reasons if re.search("Err|BackOff|Invalid", reason)), None)
