"""The bundles that have been loaded. A worker looks here before it downloads anything."""

import hashlib
import json
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pydantic

from controlplane.errors import Refusal
from controlplane.private_file import replacing
from provisioning.bundles import index
from provisioning.bundles.index import Blob, Image, Index
from provisioning.errors import Failure
from provisioning.remote.artifacts import Artifact, sha256_of

COPY_AGAIN = "Copy the file again, or rebuild it with `nodeyard bundle`."


@dataclass(frozen=True)
class BundleStore:
    folder: Path

    def file(self, artifact: Artifact) -> Path | None:
        wanted = (artifact.location, artifact.member)
        files = (file for bundle in self._bundles() for file in bundle.files)
        return next((self.path(file) for file in files if (file.location, file.member) == wanted), None)

    def images(self, architecture: str, kubernetes: str = "") -> dict[str, Image]:
        """Return the images by name. If two bundles have the same image name, the one loaded last wins."""
        return {
            image.name: image
            for bundle in reversed(list(self._bundles()))
            for image in bundle.images
            if image.architecture == architecture and kubernetes in ("", bundle.kubernetes)
        }

    def has_images_of_add_ons(self) -> bool:
        return any(image.audience == "add-on" for bundle in self._bundles() for image in bundle.images)

    def path(self, blob: Blob) -> Path:
        path = self.folder / "blobs" / blob.sha256
        if not path.is_file() or sha256_of(path) != blob.sha256:
            raise Failure(
                f"The file {path} from a loaded bundle is missing or damaged.",
                "Load the bundle again with `nodeyard load-bundle`.",
            )
        return path

    def _bundles(self) -> Iterator[Index]:
        for path in sorted(self.folder.glob("*.json"), key=lambda one: -one.stat().st_mtime_ns):
            yield Index.model_validate_json(path.read_bytes())

    def load(self, bundle: Path) -> Index:
        """Copy a bundle into the store. The index is written last, so an incomplete bundle is never used."""
        try:
            with tarfile.open(bundle, "r:*") as archive:
                found, text = _index_of(archive, bundle)
                self._require_free_space(found)
                wanted = {f"blobs/{sha256}": size for sha256, size in found.blobs.items()}
                for member in archive:
                    if member.isfile() and wanted.get(member.name) == member.size:
                        self._store_blob(archive, member, bundle)
                        del wanted[member.name]
            if wanted:
                raise EOFError
            with replacing(self.folder / f"{hashlib.sha256(text).hexdigest()[:16]}.json") as draft:
                draft.write(text)
        except (tarfile.TarError, EOFError):
            raise Refusal(f"{bundle} is not a complete bundle.", COPY_AGAIN) from None
        except OSError as error:
            raise Refusal(
                f"{bundle} could not be loaded: {error}.",
                "Fix the cause, then run `nodeyard load-bundle` again.",
            ) from None
        return found

    def _require_free_space(self, found: Index) -> None:
        blobs = self.folder / "blobs"
        blobs.mkdir(parents=True, exist_ok=True)
        needed = sum(size for sha256, size in found.blobs.items() if not (blobs / sha256).exists())
        if needed > shutil.disk_usage(blobs).free:
            raise Refusal(
                f"The bundle needs {needed / 1e6:.0f} MB in {self.folder}, "
                "which has less free space than that.",
                "Free some disk space, then load the bundle again.",
            )

    def _store_blob(self, archive: tarfile.TarFile, member: tarfile.TarInfo, bundle: Path) -> None:
        source, digest = archive.extractfile(member), hashlib.sha256()
        assert source
        with replacing(self.folder / member.name) as draft:
            while block := source.read(1024 * 1024):
                digest.update(block)
                draft.write(block)
            if member.name != f"blobs/{digest.hexdigest()}":
                raise Refusal(f"{bundle} is damaged: a file does not match its checksum.", COPY_AGAIN)


def _index_of(archive: tarfile.TarFile, bundle: Path) -> tuple[Index, bytes]:
    first = archive.next()
    is_index = first and first.isfile() and first.name == index.NAME and first.size <= index.MAX_BYTES
    source = archive.extractfile(first) if first and is_index else None
    text = source.read() if source else b""
    try:
        if json.loads(text)["format"] > index.FORMAT:
            raise Refusal(
                f"{bundle} was made by a newer release of Nodeyard.", "Upgrade this installation first."
            )
        return Index.model_validate_json(text), text
    except (pydantic.ValidationError, ValueError, LookupError, TypeError, RecursionError):
        raise Refusal(f"{bundle} is not a bundle.", "Create one with `nodeyard bundle`.") from None
