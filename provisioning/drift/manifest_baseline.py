"""The baseline of a control-plane node's static pod manifests: their desired contents.

Changes that Nodeyard makes update the baseline. Any other change is drift.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from provisioning.drift import edits
from provisioning.drift.models import Baseline
from provisioning.engine.models import RunStep
from provisioning.remote import paths
from provisioning.remote.facts import Facts

Manifests = dict[str, str | None]  # by path; None means that the file does not exist

WATCHED = (paths.ETCD_MANIFEST, *paths.CONTROL_PLANE_MANIFESTS)
FOLLOWED_EDITS = (
    "control-plane-args",
    "etcd-quota",
    "api-server-etcd",
    "allow-evictions",
)  # the endings of steps' names
PLACE_ETCD_MANIFEST = {"etcd-pod", "switch-member", "switch-back", "remove-etcd-pod", "drop-etcd-pod"}
ETCD_SERVERS = re.compile(r"""(?m)^([^#\n]*--etcd-servers=)([^\s"']+)""")


def on_host(facts: Facts) -> Manifests:
    return {path: facts.files.get(path) for path in WATCHED}


def are_held(facts: Facts) -> bool:
    """Return whether an etcd restore has moved the manifests aside. It puts them back unchanged."""
    return any(facts.has(path.replace(paths.MANIFESTS, paths.HELD_MANIFESTS)) for path in WATCHED)


def of(node_id: int) -> Manifests:
    """Return the node's baseline, which is empty until the node has been seen as a control-plane node."""
    manifests: Any = Baseline.objects.filter(node=node_id).values_list("manifests", flat=True).first()
    return manifests or {}


def take(node_id: int, manifests: Mapping[str, str | None]) -> None:
    """Store the manifests as the baseline. `baseline.take` must already have created the node's row."""
    Baseline.objects.filter(node=node_id).update(manifests=dict(manifests))


def with_etcd_servers_of(found: Manifests, manifests: Manifests) -> Manifests:
    """Copy --etcd-servers from `found` into `manifests`. That flag is compared with etcd's members."""
    listed = ETCD_SERVERS.search(found.get(paths.API_SERVER_MANIFEST) or "")
    if not (listed and (text := manifests.get(paths.API_SERVER_MANIFEST))):
        return manifests
    return manifests | {paths.API_SERVER_MANIFEST: ETCD_SERVERS.sub(lambda old: old[1] + listed[2], text)}


def _watched(found: Manifests, files: Manifests) -> Manifests:
    return with_etcd_servers_of(found, {path: text for path, text in files.items() if path in WATCHED})


def follow(node_id: int, facts: Facts, changed: Sequence[RunStep]) -> None:
    """Update a joined node's baseline from the steps that changed it. The first manifests seen are kept."""
    rows, found = {row.name.partition(".")[0]: row for row in changed}, on_host(facts)
    has_joined = rows.keys() & {"kubeadm-init", "kubeadm-join"}
    if are_held(facts) or not (has_joined or any(found.values())):
        return
    wanted = before = of(node_id)
    if has_joined or not before:
        wanted = found if any(found.values()) else {}
    elif upgrade := rows.get("kubeadm-upgrade"):
        # kubeadm does not rewrite every manifest, and an edit in one that it skips is still drift.
        began = upgrade.attempts.earliest("number").started_at.timestamp() + facts.clock_offset
        wanted = before | {path: found[path] for path in found if facts.changed_at.get(path, 0) >= began - 2}
    elif "api-server-endpoints" in rows:
        wanted = with_etcd_servers_of(found, before)
    saved: Any = [row.outputs for name, row in rows.items() if name.endswith(FOLLOWED_EDITS)]
    if saved and before and not has_joined:
        pairs = [
            (_watched(found, one.get("before", {})), _watched(found, one.get("after", {}))) for one in saved
        ]
        wanted = edits.followed(with_etcd_servers_of(found, wanted), pairs, found)
    if before and rows.keys() & PLACE_ETCD_MANIFEST:
        wanted = wanted | {paths.ETCD_MANIFEST: found[paths.ETCD_MANIFEST]}
    if wanted != before:
        take(node_id, wanted)
