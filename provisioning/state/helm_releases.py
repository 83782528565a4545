"""Reading the Secrets in which Helm stores the revisions of a release."""

import base64
import gzip
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from provisioning.remote import helm
from provisioning.remote.kube import Object


@dataclass(frozen=True)
class Revision:
    secret: Object = field(repr=False)

    @property
    def number(self) -> int:
        return int(self.secret["metadata"]["labels"]["version"])

    @property
    def status(self) -> str:
        return str(self.secret["metadata"]["labels"]["status"])

    @cached_property
    def _record(self) -> dict[str, Any]:
        packed = base64.b64decode(base64.b64decode(self.secret["data"]["release"]))
        return dict(json.loads(gzip.decompress(packed)))

    @property
    def description(self) -> str:
        return str(self._record["info"].get("description", ""))

    @property
    def version(self) -> str:
        return str(self._record["chart"]["metadata"]["version"])

    @property
    def is_server_side(self) -> bool:
        """Helm keeps applying a release in the way in which it was installed. Helm 3 used the client."""
        return self._record.get("apply_method") == "ssa"

    @cached_property
    def objects(self) -> list[Object]:
        return helm.objects_in(self._record.get("manifest", ""))


@dataclass(frozen=True)
class Release:
    latest: Revision
    base: Revision  # the revision that an upgrade starts from

    @classmethod
    def of(cls, secrets: Iterable[Object]) -> "Release | None":
        revisions = sorted(map(Revision, secrets), key=lambda one: -one.number)
        if not revisions or revisions[0].status == "uninstalled":
            return None
        return cls(revisions[0], next((one for one in revisions if one.status == "deployed"), revisions[0]))

    @property
    def is_pending(self) -> bool:
        return self.latest.status.startswith(("pending", "uninstalling"))
