"""Parses pasted SSH keys, certificates and fingerprints into the format in which they are stored."""

import base64
import hashlib
import re
from itertools import pairwise

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from controlplane.errors import Refusal

HOST_KEY_TYPES = (
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "ssh-rsa",
)
UNREADABLE = (ValueError, TypeError, NotImplementedError, UnsupportedAlgorithm)


def _public_line(key: formats.SSHPublicKeyTypes) -> str:
    return key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()


def read_private_key(text: str, passphrase: str = "") -> tuple[str, str]:
    """Return the unencrypted private key in OpenSSH format, and its public key."""
    data = "".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").splitlines()).encode()
    load = formats.load_ssh_private_key if b"OPENSSH PRIVATE KEY" in data else formats.load_pem_private_key
    try:
        key = load(data, None)
    except UNREADABLE as error:
        if not any(word in str(error).lower() for word in ("password", "passphrase")):
            raise _not_a_private_key() from None
        try:
            key = load(data, passphrase.encode())
        except UNREADABLE:
            cause = (
                "The passphrase does not decrypt this key."
                if passphrase
                else "This key is encrypted with a passphrase."
            )
            raise Refusal(cause, "Enter the key's passphrase.", field="passphrase") from None
    if not isinstance(key, ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise _not_a_private_key()
    try:
        plain = key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption())
    except UNREADABLE:  # an elliptic curve that SSH does not support
        raise _not_a_private_key() from None
    return plain.decode(), _public_line(key.public_key())


def generate_like(public_key: str) -> str:
    """Return a new private key of the same kind, since a host may allow only that kind."""
    old = formats.load_ssh_public_key(public_key.encode())
    key: formats.SSHPrivateKeyTypes
    if isinstance(old, rsa.RSAPublicKey):
        key = rsa.generate_private_key(65537, max(old.key_size, 3072))
    elif isinstance(old, ec.EllipticCurvePublicKey):
        key = ec.generate_private_key(old.curve)
    else:
        key = ed25519.Ed25519PrivateKey.generate()
    return key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
    ).decode()


def _not_a_private_key() -> Refusal:
    return Refusal(
        "This is not an Ed25519, ECDSA or RSA private key.",
        "Paste the whole private key file (not the .pub), from its BEGIN line to its END line.",
        field="private_key",
    )


def read_certificate(text: str, public_key: str) -> str:
    try:
        certificate = formats.load_ssh_public_identity(text.strip().encode())
    except UNREADABLE:
        certificate = None
    if not isinstance(certificate, formats.SSHCertificate):
        raise Refusal("This is not an SSH certificate.", "Paste the -cert.pub file.", field="certificate")
    if certificate.type != formats.SSHCertificateType.USER:
        raise Refusal(
            "This is a host certificate, not a user certificate.",
            "Use a certificate that was signed without ssh-keygen's -h option.",
            field="certificate",
        )
    if _public_line(certificate.public_key()) != public_key:
        raise Refusal(
            "This certificate was issued for a different key.",
            "Use the certificate that belongs to this credential's private key.",
            field="certificate",
        )
    return " ".join(text.split()[:2])


def read_host_key(text: str) -> str:
    """Return `type base64` from a .pub file, or from a line of known_hosts or ssh-keyscan."""
    for kind, blob in pairwise(text.split()):
        if kind.startswith("@"):  # in known_hosts, this marks a revoked key or a CA's key
            break
        if kind in HOST_KEY_TYPES:
            try:
                return _public_line(formats.load_ssh_public_key(f"{kind} {blob}".encode()))
            except UNREADABLE:
                break
    raise Refusal(
        "This is not an SSH host key.",
        "Paste the contents of /etc/ssh/ssh_host_ed25519_key.pub from the host, or leave the field empty to "
        "pin the key on the first connection.",
        field="host_key",
    )


def read_fingerprints(text: str) -> list[str]:
    """Extract SHA256 fingerprints from bare fingerprints or from the output of `ssh-keygen -l`."""
    found = re.findall(r"(?:^|\s)(?:SHA256:)?([A-Za-z0-9+/]{43})=?(?=\s|$)", text)
    if not found:
        raise Refusal(
            "This is not the SHA256 fingerprint of a key.",
            "Paste what `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on the host's console.",
            field="fingerprint",
        )
    return [f"SHA256:{digest}" for digest in found]


def fingerprint(public_line: str) -> str:
    """Return a public key's fingerprint as `ssh-keygen -l` prints it."""
    if not public_line:
        return ""
    digest = hashlib.sha256(base64.b64decode(public_line.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
