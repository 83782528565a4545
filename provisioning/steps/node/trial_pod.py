"""The test pod, which shows that a node can start pods. It uses the pause image, which every node has."""

from functools import partial

from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.state.objects import annotations_of, full_name, is_ready, labels_of
from provisioning.state.pods import container_statuses, failing_container, is_terminating
from provisioning.steps.base.context import Context, Step
from provisioning.steps.diagnosis import explain, of_pods, of_runtime, on_host
from provisioning.steps.diagnosis.cause import Cause, quoted
from provisioning.steps.diagnosis.waiting import explained
from provisioning.steps.host import runtime_in_effect
from provisioning.steps.node.readiness import awaits_pod_network, explained_for_node

PODS = "/api/v1/namespaces/kube-system/pods"  # most admission policies exempt this namespace
LABEL, RUN = "nodeyard/test-pod", "nodeyard/run"
GRACE_SECONDS = 10
REPORT_SECONDS = 1  # a kubelet looks this often at which containers have started or ended
WHAT = "the test pod to start"
REMEDY = "Read the kubelet's journal on the host, then resume the run."


def manifest(node_name: str, image: str, run: str) -> Object:
    """Return a pod that meets the restricted Pod Security Standard, and that never displaces another pod."""
    restricted = {
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {
        "name": "pause",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "securityContext": restricted,
    }
    return {
        "metadata": {"name": _name(node_name), "labels": {LABEL: "true"}, "annotations": {RUN: run}},
        "spec": {
            "nodeName": node_name,  # this also works on a cordoned node
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
        },
    }


def _name(node_name: str) -> str:
    return f"nodeyard-test-{node_name}"[:253].rstrip(".-")


def _path(ctx: Context) -> str:
    return f"{PODS}/{_name(ctx.node.kubernetes_name)}"


def find(ctx: Context) -> Object | None:
    pod = ctx.kube.get(_path(ctx))
    return pod if pod and LABEL in labels_of(pod) else None


def _image(ctx: Context, node: Object) -> str:
    listed = (name for image in node["status"].get("images") or [] for name in image.get("names") or [])
    return runtime_in_effect.pause_image(ctx) or next((name for name in listed if "pause:" in name), "")


class StartTestPod(Step):
    name = "test-pod"
    title = "Start a test pod on the node"
    makes_changes = False  # the next step deletes the pod

    def verdict(self, ctx: Context) -> Verdict:
        return self.forecast() if ctx.planning and not self.is_left_out(ctx) else super().verdict(ctx)

    def forecast(self) -> Needed:
        return Needed(
            report=(
                "Start the pod kube-system/nodeyard-test-<node name> from the node's pause image, "
                "wait until it runs with an address, and delete it.\n"
            )
        )

    def check(self, ctx: Context) -> Verdict:
        if "warning" in ctx.saved:
            return Done(ctx.saved["warning"])
        return self.forecast() if ctx.waited or membership.is_joined(ctx.facts) else Done()

    def apply(self, ctx: Context) -> None:
        reason = _advance(ctx)
        warning = reason and f"Nodeyard has not verified that {ctx.node} can start pods, because {reason}."
        ctx.save(warning=ctx.masker.text(warning))


def _advance(ctx: Context) -> str:
    """Return "" once the pod has run, or the reason why it cannot be tried. Until then, raise Wait."""
    node = ctx.node_object()
    if node and awaits_pod_network(ctx, node):
        return f"{ctx.cluster} has no pod network yet"
    if not (node and is_ready(node)):
        raise explained_for_node(ctx, Wait(WHAT, ctx.timeout, REMEDY, status="The node is not Ready."))
    pod = find(ctx)
    if pod and (is_terminating(pod) or annotations_of(pod).get(RUN) != str(ctx.run.uid)):
        ctx.kube.delete(_path(ctx), pod, gracePeriodSeconds=0)  # an earlier run could not delete it
        pod = None
    return _judge(ctx, node, pod) if pod else _create(ctx, node)


def _create(ctx: Context, node: Object) -> str:
    if not (image := _image(ctx, node)):
        return "its container runtime does not name a pause image"
    ctx.save(image=image)
    denial = ctx.kube.create_unless_denied(PODS, manifest(ctx.node.kubernetes_name, image, str(ctx.run.uid)))
    # In a new cluster, the controller manager has yet to create the default service account.
    if denial and "error looking up service account" not in denial:
        return f"the cluster does not admit the test pod: {quoted(denial)}"
    raise Wait(WHAT, ctx.timeout, REMEDY, status=denial, at_least=REPORT_SECONDS)


def _judge(ctx: Context, node: Object, pod: Object) -> str:
    status, container = pod["status"], pod["spec"]["containers"][0]
    states = [one.get("state", {}) for one in container_statuses(pod)]
    if status.get("podIP") and any("running" in state for state in states):
        ctx.log(f"The pod {full_name(pod)} ran {container['image']} with the address {status['podIP']}.")
        return ""
    if status.get("reason", "").startswith("OutOf"):
        return f"the node has no room for the test pod: {quoted(status.get('message', ''))}"
    if status.get("phase") in ("Failed", "Succeeded"):
        ended = [status, *(state.get("terminated", {}) for state in states)]
        said = next((one[key] for key in ("message", "reason") for one in ended if one.get(key)), "no reason")
        raise Failure(f"The test pod failed on {ctx.node}: {quoted(said)}.", REMEDY)
    is_changed = (container["image"], container["imagePullPolicy"]) != (ctx.saved["image"], "IfNotPresent")
    if is_changed and status.get("podIP") and failing_container(pod):
        return "an admission policy made the test pod pull an image, which failed"
    wait = Wait(
        WHAT, ctx.timeout, REMEDY, status="The kubelet has not started the pod, and reports no error."
    )
    raise explained(ctx, wait, partial(_why_not_started, ctx, node, pod))


def _why_not_started(ctx: Context, node: Object, pod: Object) -> Cause | None:
    finders = (
        on_host.full_disk,
        on_host.runtime_is_down,
        on_host.kubelet_is_down,
        on_host.no_resolv_conf,
        of_pods.network_pod_is_down,
        of_pods.missing_plugins,
        of_runtime.no_runc,
        lambda *_: of_pods.container_fails(ctx, pod, "The test pod"),
        lambda *_: of_pods.sandbox_fails(ctx, pod, "The test pod"),
    )
    return explain.first_cause(ctx, node, finders)


class DeleteTestPod(Step):
    name = "delete-test-pod"
    title = "Delete the test pod"
    makes_changes = False
    always_runs = True

    def check(self, ctx: Context) -> Verdict:
        pod = find(ctx) if "image" in ctx.outputs(StartTestPod) else None
        return Needed(found=(pod,)) if pod else Done()

    def apply(self, ctx: Context, pod: Object) -> None:
        is_forced = ctx.waited > GRACE_SECONDS or not ctx.has_succeeded(StartTestPod)
        if is_forced:
            ctx.kube.delete(_path(ctx), pod, gracePeriodSeconds=0)  # the kubelet may never confirm
        elif not is_terminating(pod):
            ctx.kube.delete(_path(ctx), pod)
        remedy = f"Check the finalizers of the pod {full_name(pod)}, then resume the run."
        at_least = 0 if is_forced else REPORT_SECONDS
        raise Wait("the test pod to be deleted", GRACE_SECONDS + ctx.timeout, remedy, at_least=at_least)
