"""Creating a certificate authority (CA), and issuing certificates from it."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# kubeadm uses the same lifetimes.
CA_LIFETIME, LIFETIME = timedelta(days=3650), timedelta(days=365)
BACKDATED = timedelta(minutes=5)


@dataclass(frozen=True)
class Pair:
    certificate: str
    key: str = field(repr=False)


def new_ca(name: str) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft(name, key, CA_LIFETIME, is_ca=True).issuer_name(_subject(name))
    return _pair(draft.sign(key, hashes.SHA256()), key)


def issue(ca: Pair, name: str, hosts: Iterable[str] = ()) -> Pair:
    """Issue a client certificate. With `hosts`, it is also a server certificate for those hosts."""
    key = ec.generate_private_key(ec.SECP256R1())
    ca_key = _key_of(ca)
    issuer = x509.load_pem_x509_certificate(ca.certificate.encode())
    draft = _draft(name, key, LIFETIME, is_ca=False).issuer_name(issuer.subject)
    with suppress(x509.ExtensionNotFound):  # tools derive the identifier from the key in different ways
        identifier = issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        authority = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)
        draft = draft.add_extension(authority, False)
    usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
    if names := [_general_name(host) for host in hosts]:
        usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = draft.add_extension(x509.SubjectAlternativeName(names), False)
    return _pair(draft.add_extension(x509.ExtendedKeyUsage(usages), False).sign(ca_key, hashes.SHA256()), key)


def renew(ca: Pair, certificate: str) -> str:
    """Renew a certificate and keep its key, so that only one file changes under a running program."""
    old, now = x509.load_pem_x509_certificate(certificate.encode()), datetime.now(UTC)
    ca_key = _key_of(ca)
    draft = (
        x509.CertificateBuilder()
        .subject_name(old.subject)
        .issuer_name(old.issuer)
        .public_key(old.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATED)
        .not_valid_after(now + LIFETIME)
    )
    for extension in old.extensions:
        draft = draft.add_extension(extension.value, extension.critical)
    return draft.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _key_of(ca: Pair) -> ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey:
    key = serialization.load_pem_private_key(ca.key.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)  # kubeadm makes no other kind
    return key


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name[:64])])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, lifetime: timedelta, *, is_ca: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(_subject(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - BACKDATED)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(certificate.public_bytes(pem).decode(), private.decode())
