"""Decoding the few Kubernetes objects that a recovery needs, as the API server stores them in etcd."""

import base64
from collections import defaultdict
from contextlib import suppress

import yaml
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

PROTOBUF, ENCRYPTED = b"k8s\0", b"k8s:enc:"
VARINT, BYTES = 0, 2  # the only wire types that these messages use

Message = dict[int, list[bytes]]


def fields(message: bytes) -> Message:
    """Return a protobuf message's strings and nested messages, by field number. Raises ValueError."""
    found, at = defaultdict(list), 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, at = _varint(message, at)
        if tag & 7 == BYTES and at + number <= len(message):
            found[tag >> 3].append(message[at : (at := at + number)])
        elif tag & 7 != VARINT:
            raise ValueError("not a protobuf message")
    return found


def field(message: bytes, *numbers: int) -> bytes:
    """Follow field numbers into nested messages. A missing field is empty."""
    for number in numbers:
        message = b"".join(fields(message)[number][-1:])
    return message


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for position, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return value, at + position + 1
    raise ValueError("not a protobuf message")


def _pairs(message: bytes, number: int) -> list[tuple[str, str]]:
    return [(field(one, 1).decode(), field(one, 2).decode()) for one in fields(message)[number]]


def config_map_data(item: bytes) -> dict[str, str]:
    return dict(_pairs(item, 2))


def labels(item: bytes) -> dict[str, str]:
    return dict(_pairs(field(item, 1), 11))


def node_addresses(item: bytes) -> list[str]:
    return [address for _, address in _pairs(field(item, 3), 5)]


def opened(key: bytes, stored: bytes, encryption_configuration: str) -> bytes:
    """Return the object's own message, or nothing if it cannot be read, as with a key in a KMS."""
    with suppress(ValueError, LookupError, TypeError, yaml.YAMLError):
        plain = _decrypted(key, stored, encryption_configuration) if stored.startswith(ENCRYPTED) else stored
        return field(plain.removeprefix(PROTOBUF), 2) if plain.startswith(PROTOBUF) else b""
    return b""


def _decrypted(key: bytes, stored: bytes, configuration: str) -> bytes:
    _, _, provider, _, name, data = stored.split(b":", 5)
    secrets = (
        base64.b64decode(one["secret"])
        for resource in yaml.safe_load(configuration)["resources"]
        for listed in resource["providers"]
        for one in listed.get(provider.decode(), {}).get("keys", ())
        if one["name"] == name.decode()
    )
    for secret in secrets:  # two resources may give one name to different keys
        with suppress(InvalidTag, CryptoError):
            if (plain := _decrypt(provider, secret, data, key)).startswith(PROTOBUF):
                return plain
    return b""


def _decrypt(provider: bytes, secret: bytes, data: bytes, key: bytes) -> bytes:
    if provider == b"aesgcm":
        return AESGCM(secret).decrypt(data[:12], data[12:], key)
    if provider == b"secretbox":
        return SecretBox(secret).decrypt(data)
    padded = Cipher(algorithms.AES(secret), modes.CBC(data[:16])).decryptor().update(data[16:])
    return padded[: -padded[-1]]
