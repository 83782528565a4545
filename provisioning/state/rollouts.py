"""Whether a workload has rolled out, as `kubectl rollout status` decides that."""

from provisioning.remote.kube import Object

KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job")


def shortfall(workload: Object, offline_pods: int = 0) -> str:
    """Return what the workload lacks, or "". A DaemonSet need not have its `offline_pods` running."""
    kind, spec, status = workload["kind"], workload["spec"], workload.get("status", {})
    if kind == "Job":
        is_complete = any(one["type"] == "Complete" for one in status.get("conditions", []))
        return "" if is_complete or spec.get("suspend") else "has not completed"
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return "has not been seen by its controller yet"
    strategy = spec.get("updateStrategy", {})
    is_manual = strategy.get("type") == "OnDelete" or strategy.get("rollingUpdate", {}).get("partition")
    if kind == "DaemonSet":
        wanted = status["desiredNumberScheduled"] - offline_pods
        updated, available = status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0)
    else:
        wanted = spec["replicas"]
        updated, available = status.get("updatedReplicas", 0), status.get("availableReplicas", 0)
    if updated < wanted and not (is_manual or spec.get("paused")):
        return f"has {updated} of {wanted} pods up to date"
    if kind == "Deployment" and status.get("replicas", 0) > updated and not spec.get("paused"):
        return "still has pods of its former version"
    return f"has {available} of {wanted} pods available" if available < wanted else ""
