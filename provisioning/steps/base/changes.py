"""Constructors for the changes that steps of many topics report."""

import difflib
import json
from collections.abc import Iterable

from provisioning.engine.changes import Change
from provisioning.engine.masking import mask_secret_settings


def edit_file(path: str, before: str | None, after: str | None) -> Change:
    """Describe an edit as a unified diff.

    `old` and `new` hold only the removed and the added lines, so an edit elsewhere in the file does not alter
    this change.
    """
    lines = list(
        difflib.unified_diff(
            (before or "").splitlines(),
            (after or "").splitlines(),
            "/dev/null" if before is None else path,
            "/dev/null" if after is None else path,
            lineterm="",
            n=0,  # context lines could contain the user's secrets
        )
    )
    old, new = ([line[1:] for line in lines[2:] if line.startswith(sign)] for sign in "-+")
    verb = "Delete" if after is None else "Write" if before is None else "Edit"
    says = "{note}" if lines else verb + " {target}"
    diff = mask_secret_settings("\n".join(lines))
    return Change(
        "edit-file",
        path,
        None if before is None else old,
        None if after is None else new,
        says=says,
        headline=verb + " {target}",
        note=diff,
    )


def write_file(path: str, says: str = "Write {target}") -> Change:
    """Describe a write without a diff, for a file whose content is secret or not known yet."""
    return Change("write-file", path, says=says)


def delete_files(paths: Iterable[str], says: str = "Delete {target}") -> list[Change]:
    return [Change("delete-file", path, says=says) for path in paths]


def systemctl(verb: str, unit: str) -> Change:
    return Change("set-unit", unit, new=verb, says="systemctl {new} {target}")


def restart_kubelet(unit: str = "kubelet") -> Change:
    says = "systemctl {new} {target} (containers keep running)"
    return Change("set-unit", unit, new="restart", says=says)


def run_command(command: str) -> Change:
    return Change("run-command", command, says="{target}")


def kubeadm(verb: str, configuration: str) -> Change:
    says = "kubeadm {target} --config with:\n{new}"
    return Change("kubeadm", verb, new=configuration, says=says, headline="kubeadm {target}")


def stop_pods(names: Iterable[str]) -> list[Change]:
    return [Change("stop-pod", name, says="Stop the pod {target}", incidental=True) for name in names]


def delete_object(kind: str, name: str) -> Change:
    """Describe the deletion of a Kubernetes object."""
    return Change("delete-object", name, kind, says="Delete the {old} {target}")


def set_metadata(kind: str, key: str, value: str | None, old: str | None = None) -> Change:
    """Describe a change to a Node's label or annotation. A value of None removes the key."""
    says = "-{note} {target}" if value is None else "+{note} {target}={new}"
    if old is not None and value is not None:
        says += " (currently {old})"
    return Change(f"set-{kind}", key, old, value, says=says, note=kind)


def set_field(name: str, old: object, new: object) -> Change:
    """Describe a change to a field in the inventory."""
    return Change("set-field", name, shown(old), shown(new), says="{target}: {old} -> {new}")


def shown(value: object) -> str:
    return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else str(value or "(none)")
