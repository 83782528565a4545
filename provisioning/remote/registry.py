"""Pulling images from a registry that needs no login, into archives that containerd can import."""

import hashlib
import io
import json
import re
import tarfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.request import parse_http_list, parse_keqv_list

import requests

from provisioning.errors import Failure
from provisioning.remote.artifacts import TIMEOUTS, url_of, without_credentials
from provisioning.remote.transfers import PIECE, Transfer

MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
MAX_DOCUMENT = 4 * 1024 * 1024
REMEDY = "Check the image's name and tag, and that its registry needs no login."
SLOW_REMEDY = "Check the connection to the registry, or set NODEYARD_MIRROR_URL to a faster mirror."
NAME = re.compile(
    r"(?:(?P<registry>localhost(?::\d+)?|[a-z0-9-]+(?:[.:][a-z0-9-]+)+)/)?"
    r"(?P<repository>[a-z0-9][a-z0-9_-]*(?:[./][a-z0-9][a-z0-9_-]*)*)(?::(?P<tag>\w[\w.-]{0,127}))?"
    r"(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)

Descriptor = dict[str, Any]


@dataclass(frozen=True)
class Reference:
    registry: str
    repository: str
    tag: str
    digest: str = ""  # a runtime ignores the tag of a name that has a digest

    @classmethod
    def parse(cls, name: str) -> "Reference":
        """Parse an image name with a container runtime's defaults, so that pods can use its short name."""
        match = NAME.fullmatch(name) if len(name) <= 400 else None
        if not match:
            raise Failure(f"{name!r:.80} is not a valid image name.", "Write it as registry.example/app:1.2.")
        registry, repository = match["registry"] or "docker.io", match["repository"]
        is_official = registry == "docker.io" and "/" not in repository
        repository = f"library/{repository}" if is_official else repository
        return cls(registry, repository, match["tag"] or "latest", match["digest"] or "")

    def __str__(self) -> str:
        return f"{self.registry}/{self.repository}{f'@{self.digest}' if self.digest else f':{self.tag}'}"


def save(image: Reference, architecture: str, target: Path, mirror: str = "") -> None:
    """Pull an image into an OCI archive, and verify each part against its digest."""
    try:
        with requests.Session() as session, tarfile.open(target, "w") as archive:
            _Pull(image, mirror, session, target.with_suffix(".blob")).write(architecture, archive)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Failure(f"The registry's response for {image} is not a valid image.", REMEDY) from None


def save_layer(artifact: Reference, media_type: str, target: Path, mirror: str) -> None:
    """Pull one layer of something that is not an image, such as a Helm chart."""
    try:
        with requests.Session() as session:
            _Pull(artifact, mirror, session, target).layer(media_type)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Failure(f"{artifact} has no layer of the type {media_type}.", "Check its name.") from None


@dataclass
class _Pull:
    image: Reference
    mirror: str
    session: requests.Session
    scratch: Path
    archive: tarfile.TarFile = field(init=False)

    def layer(self, media_type: str) -> None:
        layers = json.loads(self._top_manifest())["layers"]
        self._download("blobs", {one["mediaType"]: one for one in layers}[media_type])

    def _top_manifest(self) -> bytes:
        raw = b"".join(self._get(f"manifests/{self.image.digest or self.image.tag}", MAX_DOCUMENT))
        if self.image.digest not in ("", f"sha256:{hashlib.sha256(raw).hexdigest()}"):
            raise ValueError
        return raw

    def write(self, architecture: str, archive: tarfile.TarFile) -> None:
        self.archive = archive
        raw, manifest = self._manifest(architecture)
        digest = f"sha256:{hashlib.sha256(raw).hexdigest()}"
        names = {"io.containerd.image.name": str(self.image)}
        kind = manifest.get("mediaType", MANIFEST_TYPES[1])
        entry = {"mediaType": kind, "digest": digest, "size": len(raw), "annotations": names}
        self._add("oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
        self._add("index.json", json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode())
        self._add(_path(digest), raw)
        self._add_blob(manifest["config"])
        if json.loads(self.scratch.read_bytes())["architecture"] != architecture:
            raise self._not_built_for(architecture)
        for layer in {one["digest"]: one for one in manifest["layers"]}.values():
            self._add_blob(layer)
        self.scratch.unlink()

    def _manifest(self, architecture: str) -> tuple[bytes, Descriptor]:
        raw = self._top_manifest()
        document = json.loads(raw)
        if "manifests" not in document:
            return raw, document
        for entry in document["manifests"]:
            platform = entry.get("platform", {})
            if (platform.get("os"), platform.get("architecture")) == ("linux", architecture):
                self._download("manifests", entry)
                raw = self.scratch.read_bytes()
                return raw, json.loads(raw)
        raise self._not_built_for(architecture)

    def _not_built_for(self, architecture: str) -> Failure:
        return Failure(
            f"{self.image} is not built for {architecture}.",
            "Leave this image or this architecture out of the bundle.",
        )

    def _add(self, name: str, content: bytes) -> None:
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        self.archive.addfile(entry, io.BytesIO(content))

    def _add_blob(self, blob: Descriptor) -> None:
        self._download("blobs", blob)
        entry = tarfile.TarInfo(_path(blob["digest"]))
        entry.size = blob["size"]
        with self.scratch.open("rb") as file:
            self.archive.addfile(entry, file)

    def _download(self, kind: str, part: Descriptor) -> None:
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", part["digest"]):
            raise ValueError
        digest = hashlib.sha256()
        with self.scratch.open("wb") as file:
            for block in self._get(f"{kind}/{part['digest']}", part["size"]):
                digest.update(block)
                file.write(block)
        if (f"sha256:{digest.hexdigest()}", self.scratch.stat().st_size) != (part["digest"], part["size"]):
            raise Failure(
                f"A downloaded part of {self.image} does not match its digest.",
                "Try again, or set NODEYARD_MIRROR_URL to another mirror.",
            )

    def _get(self, path: str, limit: int) -> Iterator[bytes]:
        host = "registry-1.docker.io" if self.image.registry == "docker.io" else self.image.registry
        url = url_of(self.mirror, f"{host}/v2/{self.image.repository}/{path}")
        transfer = Transfer(f"download of {without_credentials(url)}", SLOW_REMEDY)
        for block in transfer.read(self._pieces(url, transfer)):
            yield block
            if transfer.done > limit:
                return

    def _pieces(self, url: str, transfer: Transfer) -> Generator[bytes, None, None]:
        options: Any = {"stream": True, "timeout": TIMEOUTS, "headers": {"Accept": ", ".join(MANIFEST_TYPES)}}
        try:
            response = self.session.get(url, **options)
            if response.status_code == 401 and self._fetch_token(response):
                response = self.session.get(url, **options)
            with response:
                if response.status_code != 200:
                    raise Failure(f"{without_credentials(url)} returned HTTP {response.status_code}.", REMEDY)
                transfer.size = response.raw.length_remaining
                yield from response.iter_content(PIECE)
        except requests.RequestException as error:
            raise Failure(
                f"Cannot download {without_credentials(url)}: {type(error).__name__}.", REMEDY
            ) from None

    def _fetch_token(self, refusal: requests.Response) -> bool:
        """Get an anonymous bearer token. Registries require one even for public images."""
        refusal.close()
        scheme, _, challenge = refusal.headers.get("WWW-Authenticate", "").partition(" ")
        if scheme.lower() != "bearer":
            return False
        query = parse_keqv_list(parse_http_list(challenge))
        answer = requests.get(query.pop("realm"), params=query, timeout=30)
        granted = answer.json() if answer.ok else {}
        self.session.headers["Authorization"] = (
            f"Bearer {granted.get('token') or granted.get('access_token')}"
        )
        return answer.ok


def _path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"
