"""Reading a cluster from one of its control-plane nodes. Nothing here changes anything."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import yaml

from nodes import validators
from nodes.adoption import FoundNode
from nodes.models import Mode, NodeRole
from provisioning.errors import Failure, Transient
from provisioning.remote import etcd, paths, pki
from provisioning.remote.facts import parse_flags
from provisioning.remote.kube import Kube, Object
from provisioning.remote.sections import read_files
from provisioning.remote.tunnel import client_tls
from provisioning.steps import objects
from provisioning.steps.cluster_access import dial_through, open_kube, split_endpoint
from provisioning.steps.context import Context
from provisioning.steps.token import CLUSTER_INFO

ETCD_FILES = ("etcd-cafile", "etcd-certfile", "etcd-keyfile")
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
    files = read_files(ctx.shell, [paths.ADMIN_KUBECONFIG, paths.API_SERVER_MANIFEST])
    admin = pki.Kubeconfig.parse(files.get(paths.ADMIN_KUBECONFIG, ""))
    if not (admin.server and admin.ca and admin.certificate_and_key):
        raise Failure(
            f"{ctx.node} is not a kubeadm control-plane node: it has no usable {paths.ADMIN_KUBECONFIG}.",
            "Adopt the cluster from one of its control-plane nodes.",
        )
    through = [] if ctx.run.cluster and ctx.run.cluster.direct_api else [ctx.node]
    with closing(open_kube(ctx, through, admin.server, admin.ca, admin.certificate_and_key)) as kube:
        version = (kube.get("/version") or {})["gitVersion"]
        stored = _stored_configuration(kube)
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
    if provider := ctx.facts.kubelet_flags.get("cloud-provider") or _controller_argument(
        stored, "cloud-provider"
    ):
        fields["cloud_provider"] = provider
    try:
        members, warning = _etcd_members(ctx, files.get(paths.API_SERVER_MANIFEST, "")), ""
    except Failure as problem:
        members, warning = None, f"etcd's members were not read. {problem}"
    return Discovery(stored.get("clusterName", "kubernetes"), fields, nodes, members, warning)


def _stored_configuration(kube: Kube) -> dict[str, Any]:
    stored = kube.get("/api/v1/namespaces/kube-system/configmaps/kubeadm-config")
    if stored is None:
        raise Failure(
            "This cluster has no kubeadm-config.", "Only clusters made with kubeadm can be adopted."
        )
    return yaml.safe_load(stored["data"]["ClusterConfiguration"])


def _controller_argument(configuration: dict[str, Any], name: str) -> str:
    arguments = (configuration.get("controllerManager") or {}).get("extraArgs") or {}
    if isinstance(arguments, list):  # v1beta4; v1beta3 has a map
        arguments = {argument["name"]: argument["value"] for argument in arguments}
    return arguments.get(name, "")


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


def _etcd_members(ctx: Context, manifest: str) -> list[etcd.Member]:
    """Asked as the API server asks: at its endpoints, with its client certificate."""
    try:
        container = yaml.safe_load(manifest)["spec"]["containers"][0]
        flags = parse_flags([*container.get("command", []), *container.get("args", [])])
        endpoints, locations = flags["etcd-servers"].split(","), [flags[name] for name in ETCD_FILES]
        files = read_files(ctx.shell, locations)
        ca, certificate, key = (files[location] for location in locations)
    except (yaml.YAMLError, LookupError, TypeError):
        cause = f"{paths.API_SERVER_MANIFEST} does not name etcd's endpoints and TLS files."
        raise Failure(cause, "Adopt from a node that runs an API server.") from None
    tls = client_tls(ca, f"{certificate}\n{key}")
    for endpoint in endpoints:
        address = split_endpoint(endpoint)
        try:
            return etcd.list_members(dial_through(ctx, [ctx.node], [address]), address[0], tls)
        except Transient as error:
            problem = error
    raise problem
