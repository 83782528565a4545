"""Correcting the objects in the restored cluster that still describe the old control plane."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from controlplane.errors import some_of
from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, needs
from provisioning.remote import paths
from provisioning.remote.kube import Kube, Object, pod_path
from provisioning.scripts import script
from provisioning.state import kube_proxy, manifest_flags
from provisioning.state.kubelets.base import Contents
from provisioning.state.objects import full_name, node_path
from provisioning.steps.base.cluster_access import open_kube, split_endpoint
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.cluster import discovery
from provisioning.steps.recovery.hosts import NO_EVICTIONS
from provisioning.steps.recovery.source import PATCHES, contents_of
from provisioning.steps.settings import endpoint

CONTROLLER_MANAGER = f"{paths.MANIFESTS}/kube-controller-manager.yaml"
KUBECONFIGS = {discovery.CLUSTER_INFO: "kubeconfig", kube_proxy.CONFIG_MAP: kube_proxy.KEY}


@contextmanager
def _own_api_server(ctx: Context) -> Iterator[Kube]:
    """The inventory has no access to the new control plane before `adopt`."""
    admin = discovery.admin_kubeconfig(ctx, paths.ADMIN_KUBECONFIG)
    with closing(open_kube(ctx, [ctx.node], admin.server, admin.ca, admin.certificate_and_key)) as kube:
        yield kube


class DeleteOldNodes(Step):
    """A joining control-plane node would look for etcd at the addresses in these Nodes' pods."""

    name = "delete-old-nodes"
    title = "Delete the Nodes of the old control plane"
    irreversible = True

    def __init__(self, old_hosts: Sequence[Node]) -> None:
        self.old_hosts = old_hosts

    def check(self, ctx: Context) -> Verdict:
        names = [name for name in contents_of(ctx).control_planes if name != ctx.node.kubernetes_name]
        if not ctx.planning:
            with _own_api_server(ctx) as kube:
                names = [name for name in names if kube.get(node_path(name)) or _pods_on(kube, name)]
        says = "Delete the Node {target}, and the pods that are still bound to it."
        lost = dict.fromkeys([*map(str, self.old_hosts), *names])
        warning = (
            f"Never start the old hosts ({', '.join(lost)}) with their old disks: they have the "
            "cluster's keys, and would run a second control plane. "
            "If one comes back, power it off and reinstall it."
        )
        deletions = (Change("delete-node", name, says=says, destructive=True) for name in names)
        return needs(deletions, warning, found=(names,))

    def apply(self, ctx: Context, names: list[str]) -> None:
        with _own_api_server(ctx) as kube:
            for name in names:
                if node := kube.get(node_path(name)):
                    kube.delete(node_path(name), node)
                for pod in _pods_on(kube, name):
                    kube.delete(pod_path(pod), pod, gracePeriodSeconds=0)
        raise Wait("the old Nodes to be deleted", ctx.timeout, "Check their finalizers, then resume the run.")


def _pods_on(kube: Kube, node_name: str) -> list[Object]:
    """A pod that waits only for its finalizers is as good as gone."""
    pods = kube.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node_name}")
    return [pod for pod in pods if pod["metadata"].get("deletionGracePeriodSeconds") != 0]


class PublishEndpoint(Step):
    name = "publish-endpoint"
    title = "Put the endpoint into cluster-info and kube-proxy's ConfigMap"
    irreversible = True

    def _outdated(self, ctx: Context, kube: Kube) -> Iterator[tuple[str, Object, str]]:
        for path, key in KUBECONFIGS.items():
            if (item := kube.get(path)) and (text := item.get("data", {}).get(key)):
                moved = endpoint.moved(text, ctx.cluster.former_endpoints, ctx.blueprint.endpoint)
                yield from [(path, item, moved)] * (moved != text)

    def check(self, ctx: Context) -> Verdict:
        new = ctx.blueprint.endpoint
        says = "Replace the old endpoint with {new} in the ConfigMaps cluster-info and kube-proxy."
        change = Change("publish-endpoint", new=new, says=says)
        if ctx.planning:
            return needs([change] * (contents_of(ctx).endpoint != new))
        with _own_api_server(ctx) as kube:
            if any(self._outdated(ctx, kube)):
                return Needed([change])
            return Done(_other_mentions(ctx, kube) if ctx.step.changed else "")

    def apply(self, ctx: Context) -> None:
        moved_at = {endpoint.MOVED_AT: str(int(time.time() + ctx.facts.clock_offset) + 1)}
        with _own_api_server(ctx) as kube:
            for path, item, text in list(self._outdated(ctx, kube)):
                kube.patch(
                    path, item, {"metadata": {"annotations": moved_at}, "data": {KUBECONFIGS[path]: text}}
                )


def _other_mentions(ctx: Context, kube: Kube) -> str:
    """Cilium and Calico can be given the API server's address."""
    hosts = {split_endpoint(one)[0] for one in ctx.cluster.former_endpoints} - {
        split_endpoint(ctx.blueprint.endpoint)[0]
    }
    items = [
        *kube.list("/apis/apps/v1/daemonsets"),
        *kube.list("/api/v1/configmaps", fieldSelector="metadata.name=kubernetes-services-endpoint"),
    ]
    named = [full_name(one) for one in items if any(json.dumps(host) in json.dumps(one) for host in hosts)]
    return f"These objects still name the old endpoint: {some_of(named, 5)}. Edit them yourself." * bool(
        named
    )


class AllowEvictions(Files):
    name = "allow-evictions"
    irreversible = True

    def __init__(self) -> None:
        title = "Let the controller manager evict the pods of unreachable nodes again"
        super().__init__(self.name, title, self._files, script("remove", paths=PATCHES))

    def _files(self, ctx: Context) -> Contents:
        manifest = ctx.facts.files[CONTROLLER_MANAGER]
        kept = [one for one in manifest_flags.values_of(manifest, "controllers") if one != NO_EVICTIONS]
        return {CONTROLLER_MANAGER: manifest_flags.edited(manifest, {"controllers": kept})}
