"""Certificates made on the spot."""

from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

EXPIRY = datetime(2099, 1, 1, tzinfo=UTC)


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def certificate(name, key, *, issuer=None, issuer_key=None):
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer or name}"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2020, 1, 1, tzinfo=UTC),
        not_valid_after=EXPIRY,
    )
    return builder.sign(issuer_key or key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
