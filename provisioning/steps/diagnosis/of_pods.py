"""Causes in the pod network, and in what the kubelet says about a node's pods."""

from provisioning.remote.kube import Object, pod_path
from provisioning.state import runtime
from provisioning.state.objects import full_name, is_ready, lacks_network
from provisioning.state.pod_networks import installs_network
from provisioning.state.pods import failing_container, is_terminating
from provisioning.steps.base.context import Context
from provisioning.steps.diagnosis import of_runtime
from provisioning.steps.diagnosis.cause import NEVER, Cause, last_error, quoted
from provisioning.steps.host import cni

PULL_SECONDS = 45
CRASH_SECONDS = 120  # a network's pod often crashes until kube-proxy or the API server is back
SANDBOX_SECONDS = 15  # the kubelet has tried again by then
MAX_PODS_ASKED = 5


def _pods(ctx: Context) -> list[Object]:
    found = ctx.kube.list("/api/v1/pods", fieldSelector=f"spec.nodeName={ctx.node.kubernetes_name}")
    return [pod for pod in found if not is_terminating(pod)]


def network_pod_is_down(ctx: Context, node: Object | None) -> Cause | None:
    down = [pod for pod in ctx.with_facts(_pods) if installs_network(pod["spec"]) and not is_ready(pod)]
    for pod in down:
        if cause := container_fails(ctx, pod, f"The pod network's pod {full_name(pod)}"):
            return cause
    for pod in down:
        sentence = f"The pod network's pod {full_name(pod)} is not ready on {ctx.node}."
        return Cause("network-starts", sentence, "Read its events with `kubectl describe pod`.")
    return None


def container_fails(ctx: Context, pod: Object, subject: str) -> Cause | None:
    if not (status := failing_container(pod)):
        return None
    waiting = status["state"]["waiting"]
    if waiting["reason"] != "CrashLoopBackOff":
        sentence = (
            f"{subject} cannot start on {ctx.node}: {quoted(waiting.get('message') or waiting['reason'])}."
        )
        remedy = (
            "Fix that on the host. If the host cannot pull images, set registry_mirrors or load a bundle."
        )
        return Cause("container-error", sentence, remedy, patience=PULL_SECONDS)
    code, log = ctx.kube.from_kubelet(f"{pod_path(pod)}/log?container={status['name']}&tailLines=20")
    ended = status.get("lastState", {}).get("terminated", {})
    log = (
        log if code == 200 and log.strip() else ended.get("message") or f"exit status {ended.get('exitCode')}"
    )
    sentence = f"{subject} keeps exiting on {ctx.node}, and says: {last_error(log)}."
    return Cause("container-exits", sentence, "Read its log with `kubectl logs`.", log, CRASH_SECONDS)


def no_network(ctx: Context, node: Object | None) -> Cause | None:
    if not (node and lacks_network(node)):
        return None
    if cause := network_pod_is_down(ctx, node):
        return cause
    if ctx.cluster.is_k3s or (found := cni.read(ctx)).configs:
        return invalid_network_file(ctx, node) or missing_plugins(ctx, node)
    if names := found.network.daemon_sets:
        sentence = (
            f"{ctx.node} has no CNI configuration, because the DaemonSet {names[0]} has not put one there."
        )
        remedy = "Check that the DaemonSet's node selector and tolerations fit this node."
        has_pod = any(installs_network(pod["spec"]) for pod in ctx.with_facts(_pods))
        return Cause("network-elsewhere", sentence, remedy, patience=NEVER if has_pod else 60)
    sentence = (
        f"{ctx.node} has no CNI configuration, and no DaemonSet in {ctx.cluster} installs a pod network."
    )
    remedy = "Install a pod network, or give the host the CNI configuration that the other nodes have."
    # In a new cluster, an operator may still be about to create the DaemonSet.
    return Cause("no-network", sentence, remedy, patience=NEVER if ctx.inputs.blueprint else 10)


def invalid_network_file(ctx: Context, node: Object | None) -> Cause | None:
    active = cni.read(ctx).active if runtime.of(ctx.facts) == runtime.CONTAINERD else None
    if active is None or active.programs:
        return None
    sentence = (
        f"containerd on {ctx.node} uses the first CNI configuration by name, {active.path}, "
        "which is not valid."
    )
    return Cause("cni-file", sentence, "Correct or delete that file.", patience=SANDBOX_SECONDS)


def missing_plugins(ctx: Context, node: Object | None) -> Cause | None:
    if runtime.of(ctx.facts) != runtime.CONTAINERD:
        return None
    found = cni.read(ctx)
    if not (found.active and found.missing_for_pods):
        return None
    sentence = (
        f"containerd on {ctx.node} looks for CNI plugins in {', '.join(found.folders)}, and does not find "
        f"{', '.join(found.missing_for_pods)}, which {found.active.path} needs."
    )
    remedy = (
        f"Run `repair` on {ctx.node}, which installs the standard plugins, or install the plugins by hand."
    )
    return Cause("cni-plugins", sentence, remedy, patience=SANDBOX_SECONDS)


def sandbox_fails(ctx: Context, pod: Object, subject: str) -> Cause | None:
    about = f"involvedObject.uid={pod['metadata']['uid']},reason=FailedCreatePodSandBox"
    events = ctx.kube.list(f"/api/v1/namespaces/{pod['metadata']['namespace']}/events", fieldSelector=about)
    if not events:
        return None
    message = max(events, key=lambda event: event.get("lastTimestamp") or "")["message"]
    sentence = f"{subject} cannot start on {ctx.node}: {quoted(message.rpartition('desc = ')[2])}."
    unit = runtime.of(ctx.facts).unit
    remedy = f"Fix that on the host. `journalctl -u {unit}` has the container runtime's full log."
    if unit == "containerd" and "sandbox image" in message:
        remedy = of_runtime.pause_image_remedy(ctx)
    return Cause("sandbox", sentence, remedy, f"{message}\n", SANDBOX_SECONDS)


def stuck_pods(ctx: Context, node: Object | None) -> Cause | None:
    """Look at the pods that got no address, unless a later pod got one, which clears the node."""
    pods = [pod for pod in ctx.with_facts(_pods) if not pod["spec"].get("hostNetwork")]
    newest_first = sorted(pods, key=lambda pod: pod["status"].get("startTime") or "", reverse=True)
    for pod in newest_first[:MAX_PODS_ASKED]:
        if pod["status"].get("podIP") and is_ready(pod):
            break
        is_waiting = not pod["status"].get("podIP") and pod["status"].get("phase") in ("Pending", "Running")
        if is_waiting and (cause := sandbox_fails(ctx, pod, f"The pod {full_name(pod)}")):
            return network_pod_is_down(ctx, node) or cause
    return None
