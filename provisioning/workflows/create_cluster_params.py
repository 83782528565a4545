"""The parameters of `create-cluster`, and the combinations of them that are refused."""

import ipaddress
import json
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

from django.core.exceptions import ValidationError
from pydantic import AfterValidator, BeforeValidator, Field

from controlplane import documents
from controlplane.api.parsing import check_document
from controlplane.errors import Refusal
from nodes import releases, validators
from nodes.manifests import parse_manifests
from provisioning.state.versions import numbers
from provisioning.steps.base.kubeadm_config import COMPONENTS, extra_arguments
from provisioning.steps.etcd import install, programs
from provisioning.workflows.base.params import Params, Verify, checked_by

MAX_OVERRIDES = 64 * 1024
SET_BY = {
    "etcd": "the parameters `layout` and `etcd_args`",
    "controlPlaneEndpoint": "the parameter `endpoint` or `virtual_ip`",
    "kubernetesVersion": "the parameter `version`",
    "certificatesDir": "Nodeyard",
}
SET_IN_ETCD = dict.fromkeys(
    (
        *install.host_settings("", "", behind_virtual_ip=False),
        *("initial-cluster", "initial-cluster-state", "initial-cluster-token", "wal-dir", "config-file"),
        *("force-new-cluster", "enable-grpc-gateway", "listen-client-http-urls", "strict-reconfig-check"),
    ),
    "Nodeyard",
)


def _one_address(text: str) -> str:
    if text and not validators.is_ip(text):
        raise ValueError(f"{text!r:.80} is not an IP address. Write it like 192.0.2.7.")
    return text and str(ipaddress.ip_address(text))


def _endpoint(text: str) -> str:
    """Validate an endpoint, and return it as host:port."""
    host, _, port = text.rpartition(":") if text.count(":") == 1 or "]:" in text else (text, "", "6443")
    host = host.removeprefix("[").removesuffix("]")
    try:
        validators.validate_address(host)
        if not (port.isascii() and port.isdecimal() and 0 < int(port) < 65536):
            raise ValidationError("")
    except ValidationError:
        if text:
            raise ValueError(
                f"{text!r:.80} is not an endpoint. Write it like api.example.com:6443."
            ) from None
    return text and (f"[{host}]:{port}" if ":" in host else f"{host}:{port}")


def networks(text: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    return [ipaddress.ip_network(part) for part in text.split(",")]


def _ranges(text: str) -> str:
    try:
        found = networks(text)
    except ValueError:
        found = []
    if not found or len({one.version for one in found}) < len(found):
        raise ValueError(
            f"{text!r:.80} is not an address range. "
            "Write it like 10.244.0.0/16, or give one IPv4 and one IPv6 range separated by a comma."
        )
    return ",".join(map(str, found))


def _configuration(kind: str) -> BeforeValidator:
    """Accept an object or YAML text. `apiVersion` and `kind` are dropped, so a whole document is valid."""

    def read(given: Any) -> Any:
        if isinstance(given, str):
            given = documents.parse(given) or {}
            try:
                check_document(given)
            except Refusal as refusal:
                raise ValueError(str(refusal)) from None
        if not isinstance(given, dict):
            raise ValueError(f"Give the fields of a {kind}, as a YAML mapping or a JSON object.")
        if given.get("kind", kind) != kind:
            raise ValueError(f"The document's kind is {given['kind']!r:.80}, but it must be {kind}.")
        return {key: value for key, value in given.items() if key not in ("apiVersion", "kind")}

    return BeforeValidator(read, json_schema_input_type=dict[str, Any] | str)


def _overrides(given: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(given, allow_nan=False)) > MAX_OVERRIDES:
        raise ValueError(f"The configuration is longer than the limit of {MAX_OVERRIDES} characters.")
    for key in given.keys() & SET_BY:
        raise ValueError(f"Remove {key} from the configuration, because it is set by {SET_BY[key]}.")
    for name in given.keys() & COMPONENTS:
        arguments = given[name].get("extraArgs", {}) if isinstance(given[name], dict) else None
        is_list = isinstance(arguments, list) and all(
            isinstance(one, dict) and one.keys() == {"name", "value"} and isinstance(one["name"], str)
            for one in arguments
        )
        if not (is_list or isinstance(arguments, dict)):
            raise ValueError(f'Write {name} as {{"extraArgs": {{"name": "value"}}}}.')
        for flag, value in extra_arguments(given[name]):
            if not isinstance(value, str):  # kubeadm would reject it only after the hosts have been set up
                raise ValueError(
                    f"The value of {flag:.80} in {name}.extraArgs must be a string. Put it in quotes."
                )
    return given


Address = Annotated[str, AfterValidator(_one_address)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]
Ranges = Annotated[str, AfterValidator(_ranges)]
Overrides = Annotated[dict[str, Any], AfterValidator(_overrides)]
Version = Annotated[str, checked_by(validators.validate_version), AfterValidator(validators.with_v)]
Word = Annotated[str, Field(pattern=r"^[\w./-]+$", max_length=100)]


class CreateParams(Params):
    layout: Literal["stacked", "colocated", "external"] = Field(
        "stacked",
        description=(
            "Where etcd runs: `stacked` in kubeadm's static pods, `colocated` as a systemd service on the "
            "control-plane nodes, or `external` on the hosts in `etcd_nodes`."
        ),
    )
    virtual_ip: Address = Field(
        "",
        title="Virtual IP",
        description=(
            "An unused IP address for the API server, which keepalived moves between the control-plane "
            "nodes. With several control-plane nodes, set either this or `endpoint`."
        ),
    )
    endpoint: Endpoint = Field(
        "",
        description=(
            "The host:port of your own load balancer for the API server. "
            "With several control-plane nodes, set either this or `virtual_ip`."
        ),
    )
    etcd_nodes: list[str] = Field(
        [],
        title="etcd nodes",
        max_length=7,
        description=(
            "The names of the nodes that run etcd in the `external` layout. "
            "Any node of the run that has the role `etcd` is also used."
        ),
    )
    etcd_virtual_ip: Address = Field(
        "",
        title="etcd virtual IP",
        description=(
            "An unused IP address through which the API servers reach etcd, "
            "instead of listing its members. Not available with the `stacked` layout."
        ),
    )
    version: Version = Field(
        "",
        description=(
            f"The Kubernetes version, v1.{releases.OLDEST}.0 or later. "
            "The default is the cluster's version if it has "
            "one, or the version of kubeadm on the first node, "
            f"or otherwise {releases.DEFAULT_KUBERNETES}."
        ),
    )
    pod_range: Ranges = Field(
        "10.244.0.0/16",
        description="The address range for pods. For dual stack, give two ranges separated by a comma.",
    )
    service_range: Ranges = Field(
        "10.96.0.0/12",
        description="The address range for Services. For dual stack, give two ranges separated by a comma.",
    )
    pod_network: Literal["flannel", "cilium", "calico", "manifests", "none"] = Field(
        "flannel",
        description=(
            "The pod network to install: `flannel`, the Helm chart of `cilium` or `calico`, the objects in "
            "`manifests`, or `none`. "
            "With `none`, the nodes stay NotReady until you install a network."
        ),
    )
    manifests: Annotated[str, checked_by(parse_manifests)] = Field(
        "",
        description=(
            "The Kubernetes objects of your pod network, as YAML, if `pod_network` is `manifests`. "
            "Secrets are not allowed."
        ),
        json_schema_extra={"format": "yaml"},
    )
    image_repository: Annotated[str, checked_by(validators.validate_ports)] = Field(
        "",
        pattern=r"^[A-Za-z0-9._:/-]{0,255}$",
        description="The registry from which kubeadm pulls images. The default is kubeadm's own.",
    )
    cloud_provider: str = Field(
        "",
        pattern=r"^(external)?$",
        description=(
            "Set to `external` to configure the cluster for an external cloud provider. "
            "The default is the cluster's setting in the inventory."
        ),
    )
    etcd_version: Version = Field(
        "",
        title="etcd version",
        description=(
            "The etcd version. With `stacked`, the default is kubeadm's. Otherwise it is the version that "
            "all etcd hosts have installed, or one that suits the Kubernetes version."
        ),
    )
    etcd_args: Annotated[
        dict[str, str], checked_by(lambda given: validators.validate_arguments(given, SET_IN_ETCD))
    ] = Field({}, title="etcd args", description="Additional command-line flags for every etcd member.")
    cluster_config: Annotated[Overrides, _configuration("ClusterConfiguration")] = Field(
        {}, description="Settings to merge into kubeadm's ClusterConfiguration, as YAML or JSON."
    )
    kubelet_config: Annotated[Overrides, _configuration("KubeletConfiguration")] = Field(
        {}, description="Settings for the KubeletConfiguration of every node, as YAML or JSON."
    )
    skip_phases: list[Word] = Field(
        [], max_length=20, description="The phases of `kubeadm init` to skip, such as `addon/kube-proxy`."
    )
    verify: Verify = True
    ignore_preflight_errors: list[Word] = Field(
        [], max_length=20, description="The kubeadm preflight checks to treat as warnings, such as `NumCPU`."
    )

    def named_nodes(self) -> list[str]:
        return self.etcd_nodes


def conflicts(params: CreateParams, control_planes: int, etcd_hosts: int) -> Iterator[Refusal]:
    def refusal(field: str, cause: str, remedy: str) -> Refusal:
        return Refusal(cause, remedy, field=f"params.{field}")

    if not 1 <= control_planes <= 7:
        yield Refusal(
            f"A new cluster needs 1 to 7 control-plane nodes, but the request has {control_planes}.",
            "Name only the control-plane nodes, and add the workers afterwards with `join`.",
            field="nodes",
        )
    if (params.layout == "external") != bool(etcd_hosts):
        yield refusal(
            "etcd_nodes",
            "The external layout needs dedicated etcd hosts, and the other layouts cannot use them.",
            "Set `layout` to external and name the hosts in `etcd_nodes`, or do neither.",
        )
    if params.endpoint and params.virtual_ip:
        yield refusal(
            "endpoint", "`endpoint` and `virtual_ip` cannot be used together.", "Set only one of them."
        )
    if control_planes > 1 and not (params.endpoint or params.virtual_ip):
        yield refusal(
            "virtual_ip",
            "A cluster with several control-plane nodes needs one stable address for its API server.",
            "Set `virtual_ip` to an unused address, or `endpoint` to your load balancer.",
        )
    if params.etcd_virtual_ip and params.layout == "stacked":
        yield refusal(
            "etcd_virtual_ip",
            "With stacked etcd, each API server uses the member on its own host, not a virtual IP.",
            "Leave out `etcd_virtual_ip`, or choose another `layout`.",
        )
    if params.virtual_ip and params.etcd_virtual_ip:
        addresses = (params.virtual_ip, params.etcd_virtual_ip)
        router_ids = {ipaddress.ip_address(address).packed[-1] or 255 for address in addresses}
        if len(router_ids) == 1:
            yield refusal(
                "etcd_virtual_ip",
                "The two virtual IPs would have the same VRRP router ID, "
                "which is taken from their last byte.",
                "Choose an `etcd_virtual_ip` that ends in a different number.",
            )
    if (params.pod_network == "manifests") != bool(params.manifests.strip()):
        yield refusal(
            "manifests",
            "`manifests` is required if `pod_network` is manifests, and is not allowed otherwise.",
            "Set `pod_network` to manifests and provide `manifests`, or do neither.",
        )
    pairs = product(networks(params.pod_range), networks(params.service_range))
    if any(pods.version == services.version and pods.overlaps(services) for pods, services in pairs):
        yield refusal(
            "service_range", "The pod and service ranges overlap.", "Change `pod_range` or `service_range`."
        )
    if params.version:
        yield from version_conflicts(params, params.version)


def version_conflicts(params: CreateParams, version: str) -> Iterator[Refusal]:
    if numbers(version) < (1, releases.OLDEST, 0) or numbers(version)[0] != 1:
        yield Refusal(
            f"Nodeyard cannot create a Kubernetes {version} cluster.",
            f"Set `version` to v1.{releases.OLDEST}.0 or a later v1 release.",
            field="params.version",
        )
    elif params.etcd_version:
        oldest = programs.oldest_for(version, stacked=params.layout == "stacked")
        if numbers(params.etcd_version) < numbers(oldest):
            cause = f"Kubernetes {version} needs etcd {oldest} or later."
            yield Refusal(cause, f"Set `etcd_version` to {oldest} or later.", field="params.etcd_version")
