"""Checking that a CertificateSigningRequest is YurtHub's own, before Nodeyard approves it."""

import base64
from collections.abc import Collection

from cryptography import x509
from cryptography.x509.oid import NameOID

from provisioning.remote.kube import Object
from provisioning.state.hub_setup import HUB_ADDRESS
from provisioning.steps.node import certificate_approval

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
DNS_NAMES = {
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
}
OWN_ADDRESSES = {"127.0.0.1", HUB_ADDRESS}
CLIENT_USAGES = {"digital signature", "key encipherment", "client auth"}
CLIENT_GROUPS = {"system:nodes", "openyurt:yurthub"}


def serving_request_problem(request: Object, node_name: str, addresses: Collection[str]) -> str:
    """Return why a request for YurtHub's serving certificate must not be approved, or "" if it may be."""
    return certificate_approval.serving_request_problem(
        request,
        node_name,
        {*OWN_ADDRESSES, *addresses},
        lambda names: "" if names == DNS_NAMES else "its DNS names are not YurtHub's",
    )


def client_request_problem(request: Object, node_name: str, requester: str) -> str:
    """Return why a request for YurtHub's client certificate must not be approved, or "" if it may be.

    YurtHub makes this request with a bootstrap token. The groups in the subject decide its permissions.
    """
    spec = request["spec"]
    if spec.get("username") != requester:
        return f"it was made by {spec.get('username')}"
    if (
        spec["signerName"] != CLIENT_SIGNER
        or not {"client auth"} <= set(spec.get("usages", [])) <= CLIENT_USAGES
    ):
        return "its signer or usages are not those of a client certificate"
    try:
        parsed = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        has_names = any(isinstance(one.value, x509.SubjectAlternativeName) for one in parsed.extensions)
    except certificate_approval.UNREADABLE:
        return "it cannot be parsed"
    groups = {str(one.value) for one in parsed.subject if one.oid == NameOID.ORGANIZATION_NAME}
    others = [(one.oid, one.value) for one in parsed.subject if one.oid != NameOID.ORGANIZATION_NAME]
    is_hubs = {one for one in groups if not one.startswith("openyurt:tenant:")} == CLIENT_GROUPS
    if not is_hubs or others != [(NameOID.COMMON_NAME, f"system:node:{node_name}")]:
        return f"its subject is {parsed.subject.rfc4514_string()}"
    return "it has subject alternative names" if has_names else ""
