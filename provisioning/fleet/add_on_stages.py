"""The runs of `add-ons` that bring a cluster to what the fleet file says."""

from collections.abc import Iterator
from typing import Any

from controlplane.errors import some_of
from nodes.add_ons import OF_OPENYURT
from nodes.desired import edited
from nodes.models import Cluster
from provisioning.add_ons import desired
from provisioning.fleet.scope import Stage
from provisioning.steps.drift.aspects import ADD_ONS


def of(cluster: Cluster, fields: dict[str, Any]) -> tuple[list[Stage], list[Stage]]:
    """Return the stage for OpenYurt, which hubs need, and that for the others, which may need workers."""
    edits: dict[str, Any] = {name: fields[name] for name in ("add_ons", "yurthub_version") if name in fields}
    after = edited(cluster, edits)
    has_drifted = cluster.pk and cluster.drift.filter(aspect=ADD_ONS, accepted=False).exists()
    names = [one.name for one in (desired.of(after) if has_drifted else desired.pending(after))]
    first, others = ([name for name in names if (name in OF_OPENYURT) == wanted] for wanted in (True, False))
    return list(_stage(cluster, first, edits)), list(_stage(cluster, others, edits))


def _stage(cluster: Cluster, names: list[str], edits: dict[str, Any]) -> Iterator[Stage]:
    if names:
        yield Stage(
            title=f"Apply {some_of(names, 3)} to {cluster}",
            workflow="add-ons",
            cluster=cluster.name,
            params={"only": names},
            cluster_edits=edits,
            destructive=True,
            forecast={} if cluster.endpoint else {name: f"Install the add-on {name}." for name in names},
        )
