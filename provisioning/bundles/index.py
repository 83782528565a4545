"""A bundle's table of contents.

Format 1 is a plain tar archive that contains this index as bundle.json, then each file as blobs/SHA256.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 1
NAME = "bundle.json"
MAX_BYTES = 4 * 1024 * 1024

Audience = Literal["all", "control-plane", "hub", "add-on"]


class Blob(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    size: Annotated[int, Field(ge=0)]


class File(Blob):
    """A file that a worker would otherwise download."""

    location: str
    member: str


class Image(Blob):
    """An OCI archive of one image."""

    name: Annotated[str, Field(pattern=r"^[a-z0-9][A-Za-z0-9_.:/@-]{0,400}$")]
    architecture: str
    audience: Audience


class Index(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    format: Literal[1]
    kubernetes: Annotated[str, Field(pattern=r"^v\d+\.\d+\.\d+(\+k3s\d+)?$")]
    files: list[File]
    images: list[Image]

    @property
    def blobs(self) -> dict[str, int]:
        """Return the size of each blob, keyed by checksum."""
        return {blob.sha256: blob.size for blob in (*self.files, *self.images)}

    def __str__(self) -> str:
        size = f"{sum(self.blobs.values()) / 1e6:.0f} MB"
        return f"{len(self.files)} files and {len(self.images)} images for {self.kubernetes} ({size})"
