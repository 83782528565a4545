"""Downloading a Helm chart from a repository or an OCI registry, through the mirror if there is one."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

import yaml

from provisioning.errors import Failure
from provisioning.remote import registry
from provisioning.remote.artifacts import Artifact, Cache, sha256_of

MAX_INDEX_BYTES, MAX_CHART_BYTES = 64 << 20, 20 << 20
LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
CHECK_FIELDS = "Check the add-on's `repository`, `chart` and `version`."


@dataclass(frozen=True)
class Chart:
    repository: str
    name: str
    version: str

    def __str__(self) -> str:
        return f"the chart {self.name} {self.version}"

    @property
    def artifact(self) -> Artifact:
        """Identifies the chart in the cache and in bundles. Only its repository's index has its address."""
        folder = self.repository.partition("://")[2].rstrip("/")
        return Artifact(str(self), f"{folder}/{self.name}:{self.version}", "")


def fetch(cache: Cache, chart: Chart, sha256: str) -> Path:
    """Return the chart's archive, whose file name is its SHA-256."""
    pull = _from_registry if chart.repository.startswith("oci://") else _from_index
    return cache.made(chart.artifact, partial(pull, cache, chart), sha256)


def require_digest(chart: Chart, archive: Path, sha256: str) -> None:
    if sha256 not in ("", archive.name):
        raise Failure(
            f"The SHA-256 of {chart} is {archive.name}, but it is pinned to {sha256}.",
            "Find out why the chart changed. To use it anyway, set the add-on's `digest` to the new value.",
        )


def _from_registry(cache: Cache, chart: Chart, scratch: Path) -> Path:
    reference = registry.Reference.parse(chart.artifact.location.replace("+", "_"))  # as `helm push` does
    registry.save_layer(reference, LAYER, scratch / "chart", cache.mirror)
    return scratch / "chart"


def _from_index(cache: Cache, chart: Chart, scratch: Path) -> Path:
    index = f"{chart.repository.rstrip('/')}/index.yaml"
    entry = _entry(b"".join(cache.download(index.removeprefix("https://"), MAX_INDEX_BYTES)), chart)
    url, archive = urljoin(index, entry["url"]), scratch / "chart"
    if url.startswith("oci://"):
        repository = url.removesuffix(f":{chart.version}").rpartition("/")[0]
        return _from_registry(cache, Chart(repository, chart.name, chart.version), scratch)
    with archive.open("wb") as file:
        file.writelines(cache.download(url.partition("://")[2], MAX_CHART_BYTES))
    if entry["digest"] not in ("", sha256_of(archive)):
        cause = f"The download of {chart} does not match the digest in its repository's index."
        raise Failure(cause, "Do not use that copy. Fix the file in the repository or on the mirror.")
    return archive


def _entry(index: bytes, chart: Chart) -> dict[str, str]:
    try:
        listed = yaml.load(index, LOADER)["entries"].get(chart.name) or []
        versions = {
            one["version"].removeprefix("v"): {"url": str(one["urls"][0]), "digest": one.get("digest", "")}
            for one in listed
        }
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise Failure(f"{chart.repository} has no valid index of Helm charts.", CHECK_FIELDS) from None
    if entry := versions.get(chart.version.removeprefix("v")):
        return entry
    others = f" It has versions such as {', '.join(list(versions)[:5])}." if versions else ""
    raise Failure(f"{chart.repository} does not have {chart}.{others}", CHECK_FIELDS)
