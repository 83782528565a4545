"""Checking and approving a node's CertificateSigningRequests."""

import base64
from collections.abc import Callable, Collection

from cryptography import x509
from cryptography.x509.oid import NameOID

from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
SERVING_SIGNER = "kubernetes.io/kubelet-serving"
USAGES = {"digital signature", "key encipherment", "server auth"}
UNREADABLE = (
    ValueError,
    x509.DuplicateExtension,
    x509.ExtensionNotFound,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)


def serving_request_problem(
    request: Object, node_name: str, addresses: Collection[str], dns_problem: Callable[[set[str]], str]
) -> str:
    """Return why a request for a serving certificate must not be approved, or "" if it may be."""
    spec, user = request["spec"], f"system:node:{node_name}"
    if spec.get("username") != user or "system:nodes" not in spec.get("groups", []):
        return f"it was made by {spec.get('username')}"
    if spec["signerName"] != SERVING_SIGNER or not {"server auth"} <= set(spec.get("usages", [])) <= USAGES:
        return "its signer or usages are not those of a serving certificate"
    try:
        parsed = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except UNREADABLE:
        return "it has no readable subject alternative names"
    subject = sorted((part.oid.dotted_string, part.value) for part in parsed.subject)
    if subject != sorted(
        [(NameOID.COMMON_NAME.dotted_string, user), (NameOID.ORGANIZATION_NAME.dotted_string, "system:nodes")]
    ):
        return f"its subject is {parsed.subject.rfc4514_string()}"
    if problem := dns_problem(set(names.get_values_for_type(x509.DNSName))):
        return problem
    for name in names:
        if not isinstance(name, x509.DNSName) and not (
            isinstance(name, x509.IPAddress) and str(name.value) in addresses
        ):
            return f"it includes {name.value}, which is not an address of this node"
    return ""


def requests_of(ctx: Context, signer: str, requester: str) -> list[Object]:
    """Return the requests, newest first."""
    requests = ctx.kube.list(REQUESTS, fieldSelector=f"spec.signerName={signer}")
    own = [one for one in requests if one["spec"].get("username") == requester]
    return sorted(own, key=lambda one: one["metadata"]["creationTimestamp"], reverse=True)


def decisions_on(request: Object) -> list[str]:
    return [condition["type"] for condition in request.get("status", {}).get("conditions", [])]


def approve(ctx: Context, request: Object) -> None:
    name, message = request["metadata"]["name"], f"Approved by {ctx.run}."
    condition = {"type": "Approved", "status": "True", "reason": "Nodeyard", "message": message}
    ctx.kube.replace(f"{REQUESTS}/{name}/approval", request | {"status": {"conditions": [condition]}})
    ctx.log(f"Approved the request {name} of {request['spec']['username']}.")
