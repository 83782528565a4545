"""The encrypted snapshot file format, which is written and read as a stream. The manual specifies it.

Each file has a separate key, so a frame's number can serve as its nonce. The nonce also marks the last
frame, and the header is the associated data of every frame. Truncating, reordering or changing any part
of the file is therefore detected.
"""

import base64
import json
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain, count
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from controlplane import encryption
from provisioning.errors import Failure

FORMAT = 1
FRAME = 1 << 20
TAG = 16
HEADER = 512  # the header is padded to a fixed size, so a reader never has to search for its end
HEADER_PATTERN = re.compile(rb"nodeyard-snapshot 1\n([0-9a-f]{12})\n([\w=-]+)\n *\n")

Pki = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Manifest:
    cluster: str
    revision: int
    etcd_version: str
    created_at: str
    pki: Pki = field(repr=False)


class Damaged(Failure):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"The snapshot file is damaged: {how}.", "Use another copy of the file, or another snapshot."
        )


def new_key() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


def seal(manifest: Manifest, data: Iterable[bytes], key: str) -> Iterator[bytes]:
    """Yield the bytes of the encrypted file. `key` must be new, because reusing it would repeat nonces."""
    wrapped = encryption.encrypt(key)
    wrapper = next(one for one in encryption.configured_keys() if encryption.can_decrypt(wrapped, [one]))
    lines = f"nodeyard-snapshot {FORMAT}\n{encryption.fingerprint(wrapper)}\n{wrapped}\n"
    header = lines.encode().ljust(HEADER - 1) + b"\n"
    yield header
    text = json.dumps(asdict(manifest)).encode()  # ASCII escapes preserve lone surrogates
    cipher = _cipher(key)
    for number, plain in enumerate(blocks(chain([len(text).to_bytes(4), text], data), FRAME)):
        yield cipher.encrypt(_nonce(number, is_last=len(plain) < FRAME), plain, header)


def unseal(file: IO[bytes], key: str = "") -> tuple[Manifest, Iterator[bytes]]:
    """Decrypt a file into its manifest and data. The data is complete only if it ends without an error.

    Without `key`, the key in the file's header is decrypted with the installation's encryption keys.
    """
    header = _read(file, HEADER)
    fingerprint, wrapped = _parse(header)
    frames = _frames(file, _cipher(key or _unwrap(wrapped, fingerprint)), header)
    start = bytearray(next(frames))
    end = 4 + int.from_bytes(start[:4])
    while len(start) < end:
        start += next(frames)
    return Manifest(**json.loads(start[4:end])), filter(None, chain([bytes(start[end:])], frames))


class SeekableData:
    """Decrypts any part of a file's etcd data, so that a database can be read with no plaintext on a disk."""

    def __init__(self, file: IO[bytes], key: str, on_progress: Callable[[], None]) -> None:
        self._file, self._cipher, self._on_progress = file, _cipher(key), on_progress
        self._header, self._frame = _read(file, HEADER), (-1, b"")
        _parse(self._header)
        self._start = 4 + int.from_bytes(self._plain(0, 4))
        self.manifest = Manifest(**json.loads(self._plain(4, self._start - 4)))

    def read_at(self, offset: int, size: int) -> bytes:
        return self._plain(self._start + offset, size)

    def _plain(self, offset: int, size: int) -> bytes:
        numbers = range(offset // FRAME, (offset + size - 1) // FRAME + 1)
        return b"".join(
            self._decrypted(one)[max(offset - one * FRAME, 0) : offset + size - one * FRAME]
            for one in numbers
        )

    def _decrypted(self, number: int) -> bytes:
        if self._frame[0] != number:
            self._on_progress()
            self._file.seek(HEADER + number * (FRAME + TAG))
            self._frame = number, next(_frames(self._file, self._cipher, self._header, number))
        return self._frame[1]


def blocks(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Regroup bytes into blocks of `size`. The last block is always shorter, and may be empty."""
    block = bytearray()
    for chunk in chunks:
        rest = memoryview(chunk)
        while len(rest) >= (room := size - len(block)):
            block += rest[:room]
            yield bytes(block)
            block.clear()
            rest = rest[room:]
        block += rest
    yield bytes(block)


def _parse(header: bytes) -> tuple[str, str]:
    named = re.match(rb"nodeyard-snapshot ([1-9]\d{0,3})\n", header)
    if named and int(named[1]) > FORMAT:
        raise Failure(
            f"The snapshot file has format {int(named[1])}, "
            f"but this release of Nodeyard reads only formats up to {FORMAT}.",
            "Open the file with the release that wrote it, or a newer one.",
        )
    if not named:
        raise Damaged("it does not start with the header of a Nodeyard snapshot")
    if len(header) < HEADER or not (found := HEADER_PATTERN.fullmatch(header)):
        raise Damaged("its header cannot be read")
    return found[1].decode(), found[2].decode()


def _unwrap(wrapped: str, fingerprint: str) -> str:
    keys = encryption.configured_keys()
    if keys:
        encryption.encrypt("")  # raises if a configured key is malformed
    if keys and encryption.can_decrypt(wrapped, keys):
        return encryption.decrypt(wrapped)
    if fingerprint in map(encryption.fingerprint, keys):
        raise Damaged("the key in its header cannot be read")
    raise Failure(
        f"The snapshot file needs the encryption key with fingerprint {fingerprint}.",
        f"Add that key to the end of {encryption.key_source()}.",
    )


def _frames(file: IO[bytes], cipher: AESGCM, header: bytes, first: int = 0) -> Iterator[bytes]:
    for number in count(first):
        sealed = _read(file, FRAME + TAG)
        is_last = len(sealed) < FRAME + TAG
        try:
            plain = cipher.decrypt(_nonce(number, is_last=is_last), sealed, header)
        except InvalidTag:
            offset = HEADER + number * (FRAME + TAG)
            raise Damaged(f"it was changed, truncated or replaced at or after byte {offset:,}") from None
        yield plain
        if is_last:
            return


def _read(file: IO[bytes], size: int) -> bytes:
    """Read `size` bytes, or up to the end of the file. A network stream may return fewer bytes per read."""
    parts = []
    while size and (part := file.read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _cipher(key: str) -> AESGCM:
    return AESGCM(base64.urlsafe_b64decode(key))


def _nonce(number: int, *, is_last: bool) -> bytes:
    return number.to_bytes(11) + bytes([is_last])
