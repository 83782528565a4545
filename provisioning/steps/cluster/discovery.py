"""Discovering a cluster from one of its control-plane nodes. This module only reads."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from controlplane.errors import some_of
from nodes import validators
from nodes.adoption import FoundNode
from nodes.models import Distribution, Mode, NodeRole
from provisioning.errors import Failure
from provisioning.remote import etcd, pki
from provisioning.remote.kube import Kube, Object
from provisioning.remote.sections import read_files
from provisioning.remote.tunnel import client_tls
from provisioning.state import autonomy, objects
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.steps.base import etcd_access, kubeadm_config
from provisioning.steps.base.cluster_access import ADMIN_KUBECONFIGS, dial_through, open_kube, split_endpoint
from provisioning.steps.base.context import Context
from provisioning.steps.etcd import health

CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
OWN_LABEL_DOMAINS = ("node-role.kubernetes.io/", "node-restriction.kubernetes.io/", "topology.kubernetes.io/")
K3S_IS_EXPERIMENTAL = (
    "k3s support is experimental: it has been tested against a simulated k3s, not against real k3s."
)
SYSTEM_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


@dataclass(frozen=True)
class Discovery:
    name: str
    fields: dict[str, Any] = field(repr=False)  # values for the fields of `Cluster`
    nodes: list[FoundNode]
    etcd_members: list[etcd.Member] | None  # None if etcd could not be read
    warning: str
    lists_all_nodes: bool = True


def admin_kubeconfig(ctx: Context, path: str) -> pki.Kubeconfig:
    admin = pki.Kubeconfig.parse(read_files(ctx.shell, [path]).get(path, ""))
    if not (admin.server and admin.ca and admin.certificate_and_key):
        raise Failure(
            f"{ctx.node} is not a kubeadm control-plane node or a k3s server: it has no usable {path}.",
            "Run `adopt` on one of the cluster's control-plane nodes.",
        )
    return admin


def discover(ctx: Context) -> Discovery:
    k3s = K3sKubelet(ctx.facts)
    is_k3s = k3s.is_server and not k3s.is_leftover
    admin = admin_kubeconfig(ctx, ADMIN_KUBECONFIGS[Distribution.K3S if is_k3s else Distribution.KUBEADM])
    # The server address in k3s.yaml is loopback, so k3s is always reached through the host.
    is_direct = ctx.run.cluster and ctx.run.cluster.direct_api and not is_k3s
    through = [] if is_direct else [ctx.node]
    with closing(open_kube(ctx, through, admin.server, admin.ca, admin.certificate_and_key)) as kube:
        name, fields = _of_k3s(ctx, kube, admin) if is_k3s else _of_kubeadm(ctx, kube, admin)
        modes = _modes_of_hub_pods(kube)
        nodes = [
            found_node(node, modes.get(node["metadata"]["name"], Mode.PLAIN))
            for node in kube.list("/api/v1/nodes")
        ]
    fields["admin_certificate"] = admin.certificate_and_key
    try:
        members, warning = None if is_k3s else health.read(etcd_access.through(ctx, ctx.node)).members, ""
    except Failure as problem:
        members, warning = None, f"Nodeyard could not read the etcd members. {problem}"
    warnings = [K3S_IS_EXPERIMENTAL if is_k3s else warning, *(node.warning for node in nodes)]
    return Discovery(name, fields, nodes, members, " ".join(filter(None, warnings)))


def _of_kubeadm(ctx: Context, kube: Kube, admin: pki.Kubeconfig) -> tuple[str, dict[str, Any]]:
    stored = kubeadm_config.read(kube)
    published = pki.Kubeconfig.parse((kube.get(CLUSTER_INFO) or {}).get("data", {}).get("kubeconfig", ""))
    fields = {
        "version": re.sub(r"[-+].*", "", (kube.get("/version") or {})["gitVersion"]),
        "endpoint": _endpoint(
            ctx, admin, urlsplit(published.server).netloc, stored.get("controlPlaneEndpoint")
        ),
        "ca_certificate": published.ca if pki.same_ca(published.ca, admin.ca) else admin.ca,
    }
    controller_manager = dict(kubeadm_config.extra_arguments(stored.get("controllerManager")))
    if provider := ctx.facts.kubelet_flags.get("cloud-provider") or controller_manager.get("cloud-provider"):
        fields["cloud_provider"] = provider
    return stored.get("clusterName", "kubernetes"), fields


def _endpoint(ctx: Context, admin: pki.Kubeconfig, published: str, configured: str | None) -> str:
    """Return the address that joining nodes use.

    cluster-info and kubeadm-config can still name a former endpoint, so if the candidates differ, this is the
    first at which the cluster responds.
    """
    current = ctx.run.cluster.endpoint if ctx.run.cluster else ""
    configured = configured if not configured or urlsplit(f"//{configured}").port else f"{configured}:6443"
    named = list(dict.fromkeys(filter(None, [published, current, configured, urlsplit(admin.server).netloc])))
    shared = [one for one in named if split_endpoint(one)[0] not in ("localhost", "127.0.0.1", "::1")]
    responding = (one for one in shared if len(shared) > 1 and _responds(ctx, admin, one))
    return next(responding, (shared or named)[0])


def _responds(ctx: Context, admin: pki.Kubeconfig, endpoint: str) -> bool:
    dial = dial_through(ctx, [ctx.node], [split_endpoint(endpoint)])
    with closing(Kube(dial, client_tls(admin.ca, admin.certificate_and_key), ctx.lease.renew)) as kube:
        try:
            return bool(kube.get("/version"))
        except Failure:
            return False


def _of_k3s(ctx: Context, kube: Kube, admin: pki.Kubeconfig) -> tuple[str, dict[str, Any]]:
    """Use this server as the endpoint. Agents learn about the other servers from it."""
    listed = kube.get(objects.API_SERVER_ENDPOINTS) or {}
    servers = [address for one in listed.get("endpoints") or [] for address in one["addresses"]]
    if not servers or "k3s" not in ctx.facts.versions:
        raise Failure(
            f"k3s on {ctx.node} does not report its version or its address.",
            "Wait for k3s to finish starting, then resume.",
        )
    address = next(filter(ctx.facts.owns, servers), servers[0])
    return "k3s", {
        "distribution": Distribution.K3S.value,
        "snapshot_schedule": "",  # k3s manages its own datastore
        "version": ctx.facts.versions["k3s"],
        "endpoint": etcd.url(address, listed["ports"][0]["port"]).removeprefix("https://"),
        "ca_certificate": admin.ca,  # unchanged, because a k3s token contains a hash of these bytes
    }


def _modes_of_hub_pods(kube: Kube) -> dict[str, Mode]:
    """Return each node's mode, from its YurtHub pod.

    The oldest OpenYurt tools set either no mode label or one that has since been renamed.
    """
    pods = kube.list("/api/v1/pods", labelSelector="k8s-app in (yurt-hub, yurt-hub-cloud)")
    return {
        pod["spec"].get("nodeName", ""): Mode.CLOUD
        if "--working-mode=cloud" in str(pod["spec"])
        else Mode.EDGE
        for pod in pods
        if "kubernetes.io/config.mirror" in objects.annotations_of(pod)
    }


def found_node(node: Object, unlabelled: Mode = Mode.PLAIN) -> FoundNode:
    name, labels = node["metadata"]["name"], objects.labels_of(node)
    modes = {"true": Mode.EDGE, "false": Mode.CLOUD}
    own_labels = [
        (key, value)
        for key, value in sorted(labels.items())
        if key.startswith(OWN_LABEL_DOMAINS)
        or not (
            objects.in_kubernetes_namespace(key) or "openyurt.io/" in key or key == validators.HUB_POD_LABEL
        )
    ]
    taints = [taint for taint in node["spec"].get("taints", []) if not taint["key"].startswith(SYSTEM_TAINTS)]
    provider_id = node["spec"].get("providerID", "")
    desired = {
        "role": (NodeRole.CONTROL_PLANE if objects.is_control_plane(node) else NodeRole.WORKER).value,
        "mode": modes.get(labels.get(validators.EDGE_LABEL, ""), unlabelled).value,
        "pool": labels.get(validators.POOL_LABEL, ""),
        "autonomy": autonomy.of(node),
        "labels": dict(own_labels[: validators.MAX_LABELS]),
        "taints": [validators.format_taint(taint) for taint in taints],
        "provider_id": provider_id if re.fullmatch(validators.ARGUMENT_VALUE, provider_id) else "",
        "node_ip": objects.annotations_of(node).get("alpha.kubernetes.io/provided-node-ip", ""),
    }
    addresses = objects.addresses_of(
        node, "InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"
    )
    info = {key: objects.node_info(node, key) for key in ("machineID", "kubeletVersion")}
    is_ready, warning = objects.is_ready(node), _label_warning(name, [key for key, _ in own_labels])
    return FoundNode(
        name, addresses or [name], info["machineID"], is_ready, info["kubeletVersion"], desired, warning
    )


def _label_warning(name: str, keys: list[str]) -> str:
    if not (left_out := keys[validators.MAX_LABELS :]):
        return ""
    return (
        f"The Node {name} has {len(keys):,} labels, but the inventory stores at most "
        f"{validators.MAX_LABELS:,}. These are not stored: {some_of(left_out, 5)}."
    )
