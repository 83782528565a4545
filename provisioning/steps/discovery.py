"""Reading a cluster from one of its control-plane nodes. Nothing here changes anything."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from nodes import validators
from nodes.adoption import FoundNode
from nodes.models import Mode, NodeRole
from provisioning.errors import Failure
from provisioning.remote import etcd, paths, pki
from provisioning.remote.kube import Object
from provisioning.remote.sections import read_files
from provisioning.steps import objects, stored_configuration
from provisioning.steps.cluster_access import open_kube
from provisioning.steps.context import Context
from provisioning.steps.etcd import access, health
from provisioning.steps.token import CLUSTER_INFO

OWN_LABEL_DOMAINS = ("node-role.kubernetes.io/", "node-restriction.kubernetes.io/", "topology.kubernetes.io/")
SYSTEM_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


@dataclass(frozen=True)
class Discovery:
    name: str
    fields: dict[str, Any] = field(repr=False)  # of Cluster
    nodes: list[FoundNode]
    etcd_members: list[etcd.Member] | None  # None if etcd could not be asked
    etcd_warning: str


def discover(ctx: Context) -> Discovery:
    files = read_files(ctx.shell, [paths.ADMIN_KUBECONFIG])
    admin = pki.Kubeconfig.parse(files.get(paths.ADMIN_KUBECONFIG, ""))
    if not (admin.server and admin.ca and admin.certificate_and_key):
        raise Failure(
            f"{ctx.node} is not a kubeadm control-plane node: it has no usable {paths.ADMIN_KUBECONFIG}.",
            "Adopt the cluster from one of its control-plane nodes.",
        )
    through = [] if ctx.run.cluster and ctx.run.cluster.direct_api else [ctx.node]
    with closing(open_kube(ctx, through, admin.server, admin.ca, admin.certificate_and_key)) as kube:
        version = (kube.get("/version") or {})["gitVersion"]
        stored = stored_configuration.read(kube)
        published = pki.Kubeconfig.parse((kube.get(CLUSTER_INFO) or {}).get("data", {}).get("kubeconfig", ""))
        nodes = [found_node(node) for node in kube.list("/api/v1/nodes")]
    fields = {
        "version": re.sub(r"[-+].*", "", version),
        "endpoint": urlsplit(
            published.server or admin.server
        ).netloc,  # the address that kubeadm gives to joiners
        "ca_certificate": published.ca if pki.same_ca(published.ca, admin.ca) else admin.ca,
        "admin_certificate": admin.certificate_and_key,
    }
    controller_manager = stored_configuration.extra_arguments(stored.get("controllerManager"))
    if provider := ctx.facts.kubelet_flags.get("cloud-provider") or controller_manager.get("cloud-provider"):
        fields["cloud_provider"] = provider
    try:
        members, warning = health.read(access.through(ctx, ctx.node)).members, ""
    except Failure as problem:
        members, warning = None, f"etcd's members were not read. {problem}"
    return Discovery(stored.get("clusterName", "kubernetes"), fields, nodes, members, warning)


def found_node(node: Object) -> FoundNode:
    name, labels = node["metadata"]["name"], objects.labels_of(node)
    modes = {"true": Mode.EDGE, "false": Mode.CLOUD}
    own_labels = [
        (key, value)
        for key, value in sorted(labels.items())
        if key.startswith(OWN_LABEL_DOMAINS)
        or not (objects.in_kubernetes_namespace(key) or "openyurt.io/" in key)
    ]
    taints = [taint for taint in node["spec"].get("taints", []) if not taint["key"].startswith(SYSTEM_TAINTS)]
    provider_id = node["spec"].get("providerID", "")
    desired = {
        "role": (NodeRole.CONTROL_PLANE if objects.is_control_plane(node) else NodeRole.WORKER).value,
        "mode": modes.get(labels.get(validators.EDGE_LABEL, ""), Mode.PLAIN).value,
        "pool": labels.get(validators.POOL_LABEL, ""),
        "labels": dict(own_labels[: validators.MAX_ENTRIES]),
        "taints": [validators.format_taint(taint) for taint in taints],
        "provider_id": provider_id if re.fullmatch(validators.ARGUMENT_VALUE, provider_id) else "",
        "node_ip": node["metadata"].get("annotations", {}).get("alpha.kubernetes.io/provided-node-ip", ""),
    }
    addresses = objects.addresses_of(
        node, "InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"
    )
    info = {key: objects.node_info(node, key) for key in ("machineID", "kubeletVersion")}
    return FoundNode(
        name, addresses or [name], info["machineID"], objects.is_ready(node), info["kubeletVersion"], desired
    )
