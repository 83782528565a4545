"""Reading Kubernetes objects."""

from datetime import datetime

from provisioning.remote.documents import dig
from provisioning.remote.kube import Kube, Object

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"  # the key of both the label and the taint
API_SERVER_ENDPOINTS = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
CORDON_REASON = "nodeyard/cordon-reason"  # an annotation
CONTROL_PLANE_KEYS = (CONTROL_PLANE, "node-role.kubernetes.io/master")


def node_path(name: str) -> str:
    return f"/api/v1/nodes/{name}"


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def full_name(item: Object) -> str:
    return "{namespace}/{name}".format(**item["metadata"])


def condition(item: Object, kind: str) -> Object:
    conditions = item.get("status", {}).get("conditions") or []
    return next((one for one in conditions if one["type"] == kind), {})


def ready_condition(item: Object) -> Object:
    return condition(item, "Ready")


def lacks_network(node: Object) -> bool:
    """Whether the Node is NotReady because its container runtime has no pod network."""
    return not is_ready(node) and "NetworkReady=false" in ready_condition(node).get("message", "")


def is_ready(item: Object) -> bool:
    return ready_condition(item).get("status") == "True"


def is_control_plane(node: Object) -> bool:
    return any(key in labels_of(node) for key in CONTROL_PLANE_KEYS)


def cordon_reason(node: Object) -> str:
    """Return why Nodeyard cordoned the Node. `kubectl uncordon` leaves the annotation, so it may be stale."""

    def written_at(*field: str) -> str:
        managers = node["metadata"].get("managedFields") or []
        owners = (one for one in managers if dig(one, "fieldsV1", *(f"f:{key}" for key in field)) is not None)
        return max((one.get("time", "") for one in owners), default="")

    reason = annotations_of(node).get(CORDON_REASON, "") if dig(node, "spec", "unschedulable") else ""
    is_current = reason and written_at("metadata", "annotations", CORDON_REASON) >= written_at(
        "spec", "unschedulable"
    )
    return reason if is_current else ""


def node_info(node: Object, key: str) -> str:
    return node.get("status", {}).get("nodeInfo", {}).get(key, "")


def addresses_of(node: Object, *kinds: str) -> list[str]:
    listed = node.get("status", {}).get("addresses") or []
    return [entry["address"] for kind in kinds for entry in listed if entry["type"] == kind]


def last_heartbeat(kube: Kube, node_name: str) -> float:
    """Return when the node last renewed its lease, by the node's clock."""
    lease = kube.get(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node_name}")
    renewed = lease and lease["spec"].get("renewTime")
    return datetime.fromisoformat(renewed).timestamp() if renewed else 0


def last_kubelet_write(kube: Kube, node: Object) -> float:
    """Return when the kubelet last reported its start or its status, in whole seconds by the node's clock."""
    about = f"involvedObject.kind=Node,involvedObject.name={node['metadata']['name']}"
    events = kube.list(
        "/api/v1/namespaces/default/events", fieldSelector=f"{about},source=kubelet,reason=Starting"
    )
    times = [
        ready_condition(node).get("lastHeartbeatTime"),
        *(event.get("lastTimestamp") for event in events),
    ]
    return max((datetime.fromisoformat(time).timestamp() for time in times if time), default=0)


def in_kubernetes_namespace(label: str) -> bool:
    domain = label.rpartition("/")[0]
    return f".{domain}".endswith((".kubernetes.io", ".k8s.io"))


def service_addresses(kube: Kube) -> list[str]:
    """Return the cluster IPs at which pods reach the API server."""
    service = kube.get("/api/v1/namespaces/default/services/kubernetes") or {}
    return service.get("spec", {}).get("clusterIPs", [])


def api_server_addresses(kube: Kube) -> list[str]:
    """Return the addresses that the API servers advertise. A load balancer's address is not among them."""
    listed = kube.get(API_SERVER_ENDPOINTS) or {}
    return sorted(address for one in listed.get("endpoints") or [] for address in one["addresses"])
