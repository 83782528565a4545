"""The settings that a kubelet needs as its own, to stay the same once kubeadm writes its configuration."""

from collections.abc import Mapping
from typing import Any

from nodes.component_settings import MAPS_OF_TEXT, SET_BY_KUBEADM
from provisioning.state.kubelets import config_file

Fields = Mapping[str, Any]

# A kubelet fills in defaults before it reads its drop-ins, and these defaults depend on another field.
DERIVED_FROM = {
    "nodeStatusReportFrequency": "nodeStatusUpdateFrequency",
    "serializeImagePulls": "maxParallelImagePulls",
}
# The kubelet has thresholds for these signals by default, unless its main file has `evictionHard`.
SIGNALS = (
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
)
NO_THRESHOLD = "0%"


def fields(own: Fields, shared: Fields, running: Fields) -> dict[str, Any]:
    """Return the fields that give the `shared` configuration the effect that the node's `own` file has.

    `running` is the kubelet's /configz, which has the defaults of the fields that `own` leaves out.
    """
    kept = _differing(own, shared, running)
    kept |= {
        name: running[name] for name, source in DERIVED_FROM.items() if source in kept and name in running
    }
    if "evictionHard" in kept:
        signals = shared.get("evictionHard") or SIGNALS
        kept["evictionHard"] = dict.fromkeys(signals, NO_THRESHOLD) | running.get("evictionHard", {})
    return kept


def effect_of(running: Fields) -> dict[str, Any]:
    """Return a kubelet's /configz without the thresholds that the kubelet ignores."""
    thresholds = running.get("evictionHard", {}).items()
    return {**running, "evictionHard": {signal: one for signal, one in thresholds if one != NO_THRESHOLD}}


def _differing(own: Fields, shared: Fields, running: Fields) -> dict[str, Any]:
    kept = {}
    for name in sorted({*own, *shared} - {"apiVersion", "kind", *SET_BY_KUBEADM}):
        mine, theirs, actual = own.get(name), shared.get(name), running.get(name)
        if isinstance(mine or theirs, dict) and name not in MAPS_OF_TEXT:
            value = _differing(mine or {}, theirs or {}, actual or {}) or None
        elif mine is not None:
            # A flag may override the field, and a kubelet ignores a field that it does not know.
            value = None if _differ(mine, actual) or _are_same(mine, theirs) else mine
        elif _differ(theirs, None) or theirs is False:
            value = (actual or type(theirs)()) if _differ(theirs, actual) else None
        else:
            value = None  # kubeadm writes 0 or 0s to mean the default
        if value is not None:
            kept[name] = value
    return kept


def _differ(given: Any, actual: Any) -> bool:
    return any(config_file.not_in_effect({"": given}, {"": actual}))


def _are_same(mine: Any, theirs: Any) -> bool:
    return theirs is not None and not _differ(mine, theirs) and not _differ(theirs, mine)


def without(all_fields: Fields, others: Fields) -> dict[str, Any]:
    """Return the fields to which `others` gives no value."""
    left = {}
    for name, value in all_fields.items():
        if name not in others:
            left[name] = value
        elif isinstance(value, dict) and isinstance(others[name], dict):
            left |= {name: inner} if (inner := without(value, others[name])) else {}
    return left
