"""Opening a snapshot's database, to count its objects and to read how its cluster was set up."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import yaml

from provisioning.remote import pki
from provisioning.snapshots import bbolt, store, stored_objects
from provisioning.snapshots.models import Snapshot
from provisioning.snapshots.saved_files import SavedFiles

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
NODE = re.compile(rb"/[^/]+/minions/(.+)")
CONFIG_MAP = re.compile(
    rb"/[^/]+/configmaps/(?:kube-system|kube-public)/(kubeadm-config|kubelet-config|cluster-info)"
)
TOMBSTONE = b"t"
REVISION_BYTES = 17  # a deletion's key has one more


@dataclass(frozen=True)
class Contents:
    objects: int
    nodes: int
    kubeadm: dict[str, Any]  # the ClusterConfiguration; empty if it cannot be read
    kubelet: dict[str, Any]
    endpoint: str
    control_planes: dict[str, list[str]]  # the addresses of each control-plane Node, by its name
    member_urls: list[str]
    has_alarm: bool


def read(snapshot: Snapshot) -> Contents:
    with store.seekable(snapshot) as (manifest, read_at):
        database, files = bbolt.Database(read_at), SavedFiles(manifest.pki)
        try:
            return _contents(database, files.of_control_plane.get(files.encryption_path, ""))
        except (ValueError, yaml.YAMLError):
            raise bbolt.Corrupt("an entry cannot be decoded") from None


def _contents(database: bbolt.Database, encryption: str) -> Contents:
    live = _live_keys(database)
    items = {key: stored_objects.opened(key, value, encryption) for key, value in live.items() if value}
    texts = {
        found[1].decode(): stored_objects.config_map_data(item)
        for key, item in items.items()
        if (found := CONFIG_MAP.fullmatch(key))
    }
    kubeadm = yaml.safe_load(texts.get("kubeadm-config", {}).get("ClusterConfiguration", "")) or {}
    published = pki.Kubeconfig.parse(texts.get("cluster-info", {}).get("kubeconfig", ""))
    members = [json.loads(value) for _, value in database.entries(b"members")]
    return Contents(
        objects=sum(key.startswith(b"/") for key in live),
        nodes=sum(bool(NODE.fullmatch(key)) for key in live),
        kubeadm=kubeadm,
        kubelet=yaml.safe_load(texts.get("kubelet-config", {}).get("kubelet", "")) or {},
        endpoint=urlsplit(published.server).netloc or kubeadm.get("controlPlaneEndpoint", ""),
        control_planes={
            found[1].decode(): stored_objects.node_addresses(item)
            for key, item in sorted(items.items())
            if (found := NODE.fullmatch(key)) and CONTROL_PLANE in stored_objects.labels(item)
        },
        member_urls=sorted(
            url for one in members for kind in ("peerURLs", "clientURLs") for url in one.get(kind) or ()
        ),
        has_alarm=any(database.entries(b"alarm")),
    )


def _live_keys(database: bbolt.Database) -> dict[bytes, bytes]:
    """Return the keys that have not been deleted. To save memory, only those that matter have a value."""
    latest: dict[bytes, tuple[bytes, bytes]] = {}
    for revision, record in database.entries(b"key"):
        found = stored_objects.fields(record)
        key, value = b"".join(found[1]), b"".join(found[5])
        if key not in latest or revision > latest[key][0]:
            latest[key] = revision, value if _matters(key, value) else b""
    return {key: value for key, (revision, value) in latest.items() if revision[REVISION_BYTES:] != TOMBSTONE}


def _matters(key: bytes, value: bytes) -> bool:
    if NODE.fullmatch(key):
        return CONTROL_PLANE.encode() in value or value.startswith(stored_objects.ENCRYPTED)
    return bool(CONFIG_MAP.fullmatch(key))
