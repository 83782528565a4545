"""Finding what add-ons need in a bundle: Helm, their charts, and the images that their pods name."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nodes import releases
from nodes.add_ons import AddOn, with_secrets
from nodes.manifests import parse_manifests
from provisioning.remote import charts, helm
from provisioning.remote.artifacts import Artifact, Cache


def chart_of(add_on: AddOn, cache: Cache) -> tuple[Artifact, Path]:
    chart, pinned = charts.Chart(add_on.repository, add_on.chart, add_on.version), add_on.digest[-64:]
    archive = charts.fetch(cache, chart, pinned)
    charts.require_digest(chart, archive, pinned)
    return chart.artifact, archive


def images_of(add_on: AddOn, cache: Cache, kubernetes: str) -> list[str]:
    """An operator's images are not in any object, so they are not found."""
    if add_on.manifests:
        return list(_images_in(parse_manifests(add_on.manifests, with_secrets=True)))
    values = with_secrets(add_on.values, defaultdict(lambda: "placeholder"))
    request = helm.Request(add_on.name, add_on.namespace, chart_of(add_on, cache)[1], values)
    program = helm.Helm(cache.fetch(helm.artifact(releases.HELM)))
    objects = program.render(request, f"--kube-version={kubernetes}")
    # YurtHub's image is needed only where it runs as a pod, and the bundle has an option for that.
    return list(_images_in([one for one in objects if one["kind"] != "YurtStaticSet"]))


def _images_in(value: Any) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if key in ("containers", "initContainers") and isinstance(inner, list):
            yield from (one["image"] for one in inner if isinstance(one, dict) and one.get("image"))
        elif isinstance(inner, dict | list):
            yield from _images_in(inner)
