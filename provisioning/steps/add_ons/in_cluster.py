"""Reading an add-on from its cluster: the Helm release, its objects, and their health."""

from collections.abc import Iterable, Iterator
from functools import cache

from nodes.manifests import describe
from provisioning.engine.changes import Change
from provisioning.remote.kube import Object, object_path
from provisioning.state import pods, rollouts
from provisioning.state.helm_releases import Release
from provisioning.steps.add_ons import diffs
from provisioning.steps.base.context import Context

# yurt-manager, for one, deletes the webhooks that it does not serve.
EDITED_BY_OPERATORS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def release(ctx: Context, name: str, namespace: str) -> Release | None:
    if not ctx.cluster.endpoint:  # a plan of `create-cluster`
        return None
    selector = f"owner=helm,name={name},status!=superseded"
    return Release.of(ctx.kube.list(f"/api/v1/namespaces/{namespace}/secrets", labelSelector=selector))


def located(
    ctx: Context, objects: Iterable[Object], namespace: str
) -> Iterator[tuple[Object, str, Object | None]]:
    """Yield each object with its path, which is empty if its kind is unknown, and its live form."""
    resources = cache(lambda version: ctx.kube.resources(version) if ctx.cluster.endpoint else {})
    for item in objects:
        resource = resources(item["apiVersion"]).get(item["kind"])
        path = object_path(item, resource, namespace) if resource else ""
        yield item, path, ctx.kube.get(path) if path else None


def differences(ctx: Context, objects: Iterable[Object], namespace: str) -> Iterator[tuple[Object, Change]]:
    """Yield each object that applying would change. The API server decides that, as for `kubectl diff`."""
    for item, path, live in located(ctx, objects, namespace):
        if live is None:
            if item["kind"] != "Job":  # a finished Job may delete itself
                yield item, diffs.change(None, item, ctx.secrets)
        elif item["kind"] not in EDITED_BY_OPERATORS and (applied := ctx.kube.preview_apply(path, item)):
            old, new = map(diffs.without_server_fields, (live, applied))
            if old != new:
                yield item, diffs.change(old, new, ctx.secrets, is_old_ours=False)


def health_problem(ctx: Context, objects: Iterable[Object], namespace: str) -> str:
    workloads = (one for one in objects if one["kind"] in rollouts.KINDS)
    for item, _, live in located(ctx, workloads, namespace):
        if live is None and item["kind"] != "Job":
            return f"{describe(item)} is missing."
        if live and rollouts.shortfall(live):
            in_namespace = ctx.kube.list(f"/api/v1/namespaces/{live['metadata']['namespace']}/pods")
            selector = live["spec"].get("selector")
            own = [one for one in in_namespace if pods.selects(selector, one["metadata"].get("labels", {}))]
            offline = _offline_nodes(ctx) if live["kind"] == "DaemonSet" else set()
            online = [one for one in own if one["spec"].get("nodeName") not in offline]
            if lack := rollouts.shortfall(live, len(own) - len(online)):
                return f"{describe(live)} {lack}. {next(filter(None, map(_trouble, online)), '')}".strip()
    return ""


def _offline_nodes(ctx: Context) -> set[str]:
    """A node that is only NotReady counts as online, because it may be waiting for this very add-on."""
    return {
        node["metadata"]["name"]
        for node in ctx.kube.list("/api/v1/nodes")
        for one in node["status"].get("conditions", [])
        if (one["type"], one["status"]) == ("Ready", "Unknown")
    }


def _trouble(pod: Object) -> str:
    name = pod["metadata"]["name"]
    if container := pods.failing_container(pod):
        waiting = container["state"]["waiting"]
        return f"The pod {name} has {waiting['reason']}: {waiting.get('message', '').rstrip('.')}."
    for one in pod["status"].get("conditions", []):
        if (one["type"], one["status"]) == ("PodScheduled", "False"):
            return f"The pod {name} cannot be scheduled: {one.get('message', '').rstrip('.')}."
    return ""
