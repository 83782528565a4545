"""Describing how Kubernetes objects change, without showing a secret."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

from controlplane.documents import as_yaml
from nodes.manifests import SERVER_FIELDS, describe
from provisioning.engine.changes import Change
from provisioning.engine.masking import hide_secret_settings
from provisioning.remote.kube import Object

HIDDEN = "[hidden]"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # a copy of the object, with its secrets


def by_identity(objects: Iterable[Object], namespace: str) -> dict[tuple[str, ...], Object]:
    def identity(item: Object) -> tuple[str, ...]:
        group, metadata = item["apiVersion"].rpartition("/")[0], item["metadata"]
        return group, item["kind"], metadata.get("namespace") or namespace, metadata["name"]

    return {identity(item): item for item in objects}


def without_server_fields(item: Object) -> Object:
    metadata = {key: value for key, value in item["metadata"].items() if key not in SERVER_FIELDS}
    annotations = {
        key: one for key, one in (metadata.pop("annotations", None) or {}).items() if key != LAST_APPLIED
    }
    metadata |= {"annotations": annotations} if annotations else {}
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}


def change(old: Object | None, new: Object, secrets: Collection[str], *, is_old_ours: bool = True) -> Change:
    """The change is incidental, because a chart may render random values. Its inputs bind the plan instead.

    An old object that someone else wrote may have secrets that Nodeyard does not know.
    """
    before, after = (_lines(one, old, secrets) if one else [] for one in (old, new))
    lines = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
    if not is_old_ours:
        lines = [one if one[0] == "+" else one[0] + hide_secret_settings(one[1:]) for one in lines]
    if old is None and new["kind"] == "CustomResourceDefinition":
        lines = []
    text = "".join(f"\n{line}" for line in lines) or ": a secret value changes" * bool(old)
    verb = "Update" if old else "Create"
    says, headline = verb + " {target}{note}", verb + " {target}"
    return Change("apply-object", describe(new), says=says, headline=headline, note=text, incidental=True)


def _lines(item: Object, old: Object | None, secrets: Collection[str]) -> list[str]:
    shown = _masked(item, sorted(secrets, key=len, reverse=True))
    for part in ("data", "stringData") if item["kind"] == "Secret" else ():
        former = (old or item).get(part) or {}
        values = (item.get(part) or {}).items()
        shown[part] = {key: HIDDEN if former.get(key) == one else f"{HIDDEN} (new)" for key, one in values}
    return as_yaml({key: one for key, one in shown.items() if one != {}}, sort_keys=True).splitlines()


def _masked(value: Any, secrets: list[str]) -> Any:
    """Mask before YAML is written, because YAML may escape or indent a secret."""
    if isinstance(value, dict):
        return {key: _masked(inner, secrets) for key, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner, secrets) for inner in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, HIDDEN)
    return value
