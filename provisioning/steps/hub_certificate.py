"""Telling YurtHub's request for a serving certificate from any other request."""

import base64
from collections.abc import Collection

from cryptography import x509
from cryptography.x509.oid import NameOID

from provisioning.remote.kube import Object

SIGNER = "kubernetes.io/kubelet-serving"
DNS_NAMES = {
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
}
OWN_ADDRESSES = {"127.0.0.1", "169.254.2.1"}  # its loopback and its dummy interface
USAGES = {"digital signature", "key encipherment", "server auth"}
UNREADABLE = (
    ValueError,
    x509.DuplicateExtension,
    x509.ExtensionNotFound,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)


def objection(request: Object, node_name: str, addresses: Collection[str]) -> str:
    """Why this request must not be approved for this node's hub; empty if it may be."""
    spec, user = request["spec"], f"system:node:{node_name}"
    if spec.get("username") != user or "system:nodes" not in spec.get("groups", []):
        return f"it was made by {spec.get('username')}"
    if spec["signerName"] != SIGNER or not {"server auth"} <= set(spec.get("usages", [])) <= USAGES:
        return "it is not for a serving certificate alone"
    try:
        parsed = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except UNREADABLE:
        return "it has no names that can be read"
    subject = sorted((part.oid.dotted_string, part.value) for part in parsed.subject)
    if subject != sorted(
        [(NameOID.COMMON_NAME.dotted_string, user), (NameOID.ORGANIZATION_NAME.dotted_string, "system:nodes")]
    ):
        return f"its subject is {parsed.subject.rfc4514_string()}"
    if set(names.get_values_for_type(x509.DNSName)) != DNS_NAMES:
        return "its DNS names are not YurtHub's"
    allowed = {*OWN_ADDRESSES, *addresses}
    for name in names:
        if not isinstance(name, x509.DNSName) and not (
            isinstance(name, x509.IPAddress) and str(name.value) in allowed
        ):
            return f"it names {name.value}, which is not this node's"
    return ""
