"""The baseline of a kubelet's files: their desired contents.

Changes that Nodeyard makes update the baseline. Any other change is drift.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from provisioning.drift import edits, manifest_baseline
from provisioning.drift.models import Baseline
from provisioning.engine.models import RunStep
from provisioning.remote import paths
from provisioning.remote.facts import Facts
from provisioning.state import membership
from provisioning.state.kubelets.redirect_flags import without_redirect

WATCHED = (
    *(paths.KUBELET_CONFIG, paths.KUBELET_INSTANCE_CONFIG, paths.KUBELET_FLAGS),
    *(*paths.KUBELET_EXTRA_FLAGS, paths.KUBELET_UNIT),
)
STEPS_THAT_REWRITE_ALL = (
    "kubeadm-init",
    "kubeadm-join",
    "kubeadm-upgrade",
    "upgrade-kubeadm",
    "upgrade-kubelet",
)


def kubelet_files(files: Mapping[str, str | None]) -> dict[str, str]:
    """Return the kubelet's files among `files`, without the YurtHub flags, which `convert` checks."""
    return {
        path: without_redirect(text) if path == paths.KUBELET_FLAGS else text
        for path, text in files.items()
        if text is not None
        and (path in WATCHED or ("/kubelet.service.d/" in path and path.endswith(".conf")))
    }


def of(node_id: int) -> dict[str, str] | None:
    files: Any = Baseline.objects.filter(node=node_id).values_list("files", flat=True).first()
    return files


def take(node_id: int, files: Mapping[str, str | None]) -> None:
    kept: Any = kubelet_files(files)
    Baseline.objects.update_or_create(node_id=node_id, defaults={"files": kept})


def follow(node_id: int, facts: Facts, changed: Iterable[RunStep]) -> None:
    """Update a node's baselines from the steps that changed it, when a worker stops working on a run.

    The files that Nodeyard sees first on a host count as desired, as they do for `adopt`.
    """
    if not membership.has_finished_joining(facts) or membership.kubelet_of(facts).is_k3s:
        return
    rows = list(changed)
    _follow_kubelet_files(node_id, facts, rows)
    manifest_baseline.follow(node_id, facts, rows)


def _follow_kubelet_files(node_id: int, facts: Facts, rows: list[RunStep]) -> None:
    before = of(node_id)
    if before is None or any(row.name.partition(".")[0] in STEPS_THAT_REWRITE_ALL for row in rows):
        take(node_id, facts.files)
        return
    saved: Any = [row.outputs for row in rows if row.name != "undo-kubelet-files"]  # that restores the drift
    pairs = ((kubelet_files(one.get("before", {})), kubelet_files(one.get("after", {}))) for one in saved)
    files = edits.followed(before, pairs, kubelet_files(facts.files))
    if files != before:
        take(node_id, files)
