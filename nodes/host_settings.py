"""What a cluster's settings for its hosts may hold: proxies, registry mirrors, private CAs and images."""

import re

from cryptography import x509
from django.core.exceptions import ValidationError

from nodes.validators import DNS_NAME, MAX_ENTRIES, validate_ports

HOST = rf"(?:{DNS_NAME}|\[[0-9a-f:]+\])(?::\d{{1,5}})?"
MAX_PEM = 64 * 1024


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and len(value) <= 500 and bool(re.fullmatch(pattern, value, re.ASCII))


def validate_proxy(value: str) -> None:
    if not _matches(rf"(?i)https?://{HOST}/?", value):  # not repeated: it may hold a password
        raise ValidationError("Write it as http://proxy.example:3128, and give a login in proxy_login.")
    validate_ports(value)


def validate_proxy_login(value: str) -> None:
    if not _matches(r"[ -9;-~]+:[ -~]+", value):
        raise ValidationError("Write it as user:password, in ASCII and on one line.")


def validate_no_proxy(entries: object) -> None:
    if not isinstance(entries, list) or len(entries) > MAX_ENTRIES:
        raise ValidationError(f'Give a list of up to {MAX_ENTRIES} entries, such as [".example.com"].')
    for entry in entries:
        if not _matches(r"[\w.*:\[\]/-]+", entry):
            raise ValidationError(
                f"{entry!r:.80} is not a name, a .domain, an address or a network: give one in each entry."
            )
        validate_ports(entry)


def validate_registry_mirrors(mirrors: object) -> None:
    if not isinstance(mirrors, dict) or len(mirrors) > MAX_ENTRIES:
        example = '{"docker.io": "https://mirror.example"}'
        raise ValidationError(f"Give an object of up to {MAX_ENTRIES} entries, such as {example}.")
    for registry, urls in mirrors.items():
        if not _matches(HOST, registry):
            raise ValidationError(
                f"{registry!r:.80} is not a registry: write it as docker.io, in lower case."
            )
        url = rf"https?://{HOST}(?:/v2(?:/[\w.-]+)+)?/?"
        if not _matches(rf"(?i){url}(?:,{url})*", urls):
            raise ValidationError(
                f"The mirror of {registry} is not a plain URL: write it as https://mirror.example or "
                "https://mirror.example/v2/project, without a login, and with commas between several."
            )
        validate_ports(f"{registry},{urls}")


def validate_certificates(pem: str) -> None:
    blocks = re.findall(r"-----BEGIN ([^-]*)-----", pem)
    if len(pem) > MAX_PEM or set(blocks) != {"CERTIFICATE"}:
        raise ValidationError(f"Give up to {MAX_PEM // 1024} KiB of certificates as PEM, and no key.")
    try:
        x509.load_pem_x509_certificates(pem.encode(errors="replace"))
    except (ValueError, x509.InvalidVersion):
        raise ValidationError("One of these certificates is damaged: copy it again.") from None


def validate_image_repository(value: str) -> None:
    registry, _, path = value.partition("/")
    is_registry = _matches(HOST, registry) and (registry == "localhost" or re.search("[.:]", registry))
    if not (is_registry and _matches(r"[a-z0-9][a-z0-9._/-]*", path)):
        raise ValidationError(
            f"{value!r:.80} is not an image without a tag: write it as docker.io/openyurt/yurthub."
        )
    validate_ports(value)
