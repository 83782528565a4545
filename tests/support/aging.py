"""Certificates on a lab host that are made older than they are, since its clock cannot be set."""

import base64
import re
import socket
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

PKI = "/etc/kubernetes/pki"
BLOCK = re.compile(rb"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n")
EMBEDDED = re.compile(rb"(?<=client-certificate-data: )\S+")


def aged(pem, ca_key, days):
    old, end = x509.load_pem_x509_certificate(pem), datetime.now(UTC) + timedelta(days=days)
    draft = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), x509.random_serial_number(), end - timedelta(days=365), end
    )
    for extension in old.extensions:
        draft = draft.add_extension(extension.value, extension.critical)
    key = serialization.load_pem_private_key(ca_key, None)
    return draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def age(host, path, ca_key, days):
    """Let the certificate in that file, or kubeconfig, end in so many days."""
    text = host.read(path)
    if EMBEDDED.search(text):
        text = EMBEDDED.sub(
            lambda found: base64.b64encode(aged(base64.b64decode(found[0]), ca_key, days)), text
        )
    else:
        text = BLOCK.sub(lambda found: aged(found[0], ca_key, days), text, count=1)
    host.write(path, text, 0o600)


def days_left(text):
    pem = base64.b64decode(found[0]) if (found := EMBEDDED.search(text)) else text
    return (x509.load_pem_x509_certificate(pem).not_valid_after_utc - datetime.now(UTC)).days


def days_left_in(host, path):
    return days_left(host.read(path))


def days_left_at(host, port):
    """Of what that port serves."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection((host.address, port), 10) as plain, context.wrap_socket(plain) as secured:
        return days_left(ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True)).encode())
