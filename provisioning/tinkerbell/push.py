"""Pushing the hardware and templates that were added in Nodeyard to a Tinkerbell stack.

Nodeyard manages an object in the stack only if its `nodeyard/mark` annotation matches the inventory's.
"""

from collections.abc import Callable
from copy import deepcopy

from django.db import transaction

from controlplane.accounts.actor import Actor
from controlplane.audit.events import record
from nodes.hardware.models import Hardware, Origin, Removal, Stack, Template
from provisioning.engine.masking import Masker
from provisioning.errors import Failure, Transient
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.documents import dig
from provisioning.remote.kube import Object
from provisioning.remote.tinkerbell import HARDWARE, MACHINE, SECRET, TEMPLATE, Kind, Tinkerbell
from provisioning.tinkerbell import fields

MARK = "nodeyard/mark"
PUSHED_LABELS = "nodeyard/labels"  # lists Nodeyard's labels, so that only those are ever removed
IPMI_PORT = 623

Listing = dict[Kind, dict[str, Object]]


def mark_of(found: Object | None) -> str:
    return dig(found, "metadata", "annotations", MARK) or ""


class Push:
    def __init__(self, stack: Stack, tinkerbell: Tinkerbell, actor: Actor) -> None:
        self.stack, self.tinkerbell, self.actor = stack, tinkerbell, actor

    def removals(self) -> None:
        for removal in self.stack.removals.order_by("pk"):
            self._remove(removal)

    def entries(self, listing: Listing) -> bool:
        """Push items edited in Nodeyard, or changed or deleted in the stack. Return True if any were."""
        entries: list[Hardware | Template] = [
            *self.stack.hardware_set.filter(origin=Origin.ENTERED),
            *self.stack.template_set.filter(origin=Origin.ENTERED),
        ]
        stale = [entry for entry in entries if not (entry.is_pushed and _matches_stack(entry, listing))]
        for entry in stale:
            self._push(entry)
        return bool(stale)

    def _push(self, entry: Hardware | Template) -> None:
        row = type(entry).objects.filter(pk=entry.pk)
        try:
            was_missing = self._hardware(entry) if isinstance(entry, Hardware) else self._template(entry)
        except Transient:
            raise
        except Failure as problem:
            row.update(push_problem=Masker([getattr(entry, "bmc_password", "")]).text(str(problem)))
            return
        with transaction.atomic():
            row.update(pushed_edition=entry.edition, push_problem="")
            if was_missing and entry.pushed_edition:
                record(self.actor, f"{entry._meta.model_name}.deleted-upstream", entry)
            record(self.actor, f"{entry._meta.model_name}.push", entry)

    def _template(self, template: Template) -> bool:
        def edit(found: Object) -> None:
            found["spec"] = {"data": template.data}

        return self._put(TEMPLATE, template.upstream_name, template.mark, edit)

    def _hardware(self, hardware: Hardware) -> bool:
        def edit(found: Object) -> None:
            metadata = found["metadata"]
            earlier = metadata["annotations"].get(PUSHED_LABELS, "").split()
            labels = {key: value for key, value in metadata.get("labels", {}).items() if key not in earlier}
            if hardware.claimed and "uid" not in metadata:  # otherwise Cluster API could claim a live node
                labels |= dict.fromkeys(objects.OWNER_LABELS, self.stack.owner)
            metadata["labels"] = labels | hardware.labels
            metadata["annotations"][PUSHED_LABELS] = " ".join(hardware.labels)
            found["spec"] = fields.spec_of(hardware, found)

        self._mark_if_accepted(hardware)
        was_missing = self._put(HARDWARE, hardware.upstream_name, hardware.mark, edit)
        if hardware.bmc_address:
            self._bmc(hardware)
        else:
            self._delete_bmc(hardware.upstream_name, hardware.mark)
        return was_missing

    def _mark_if_accepted(self, hardware: Hardware) -> None:
        """An accepted machine's object was created by Tinkerbell's discovery, so it has no mark yet."""
        found = None if hardware.pushed_edition else self.tinkerbell.get(HARDWARE, hardware.upstream_name)
        if found and found["metadata"]["uid"] == hardware.uid and not mark_of(found):
            found["metadata"].setdefault("annotations", {})[MARK] = hardware.mark
            self.tinkerbell.replace(HARDWARE, found)

    def _bmc(self, hardware: Hardware) -> None:
        machine, secret = fields.bmc_names(hardware.upstream_name)

        def edit_secret(found: Object) -> None:
            found["type"] = "kubernetes.io/basic-auth"
            found["stringData"] = {"username": hardware.bmc_username, "password": hardware.bmc_password}

        def edit_machine(found: Object) -> None:
            login = {"authSecretRef": {"name": secret, "namespace": self.stack.namespace}}
            earlier = dig(found, "spec", "connection") or {}
            found["spec"] = {"connection": earlier | _connection(hardware, earlier) | login}

        if found := self.tinkerbell.get(MACHINE, machine):  # checked first, so no Secret is left orphaned
            self._require_mark(MACHINE, found, hardware.mark)
        self._put(SECRET, secret, hardware.mark, edit_secret)
        self._put(MACHINE, machine, hardware.mark, edit_machine)

    def _require_mark(self, kind: Kind, found: Object, mark: str) -> None:
        if mark_of(found) != mark:
            raise Failure(
                f"The stack {self.stack} already has a {kind.name} named {objects.name_of(found)} that "
                "Nodeyard does not manage.",
                "Delete this item from Nodeyard. The object in the stack will not be changed.",
            )

    def _put(self, kind: Kind, name: str, mark: str, edit: Callable[[Object], None]) -> bool:
        """Create or update an object. Return True if it was created."""
        found = self.tinkerbell.get(kind, name)
        if found:
            self._require_mark(kind, found, mark)
        edited = deepcopy(found) if found else {"metadata": {"name": name, "annotations": {MARK: mark}}}
        edit(edited)
        if found is None:
            self.tinkerbell.create(kind, edited)
        elif edited != found:
            self.tinkerbell.replace(kind, edited)
        return found is None

    def _remove(self, removal: Removal) -> None:
        kind = HARDWARE if removal.kind == HARDWARE.name else TEMPLATE
        found = self.tinkerbell.get(kind, removal.upstream_name)
        is_managed = found is not None and mark_of(found) == removal.mark
        other_owner = (
            found and is_managed and kind == HARDWARE and objects.other_owner(found, self.stack.owner)
        )
        if found and is_managed and not other_owner:
            self.tinkerbell.delete(kind, found)
        if kind == HARDWARE and not other_owner:
            self._delete_bmc(removal.upstream_name, removal.mark)
        with transaction.atomic():
            outcome = {"object": str(removal)} | ({"taken_by": other_owner} if other_owner else {})
            # Hardware that another owner claimed since the last sync stays, and is mirrored back.
            record(
                self.actor,
                "stack.keep-object" if other_owner else "stack.delete-object",
                self.stack,
                after=outcome,
            )
            removal.delete()

    def _delete_bmc(self, upstream_name: str, mark: str) -> None:
        """Delete a BMC's Secret, then its Machine.

        The Secret is read only if Nodeyard manages the Machine, so a stack without BMCs needs no permission
        on Secrets.
        """
        machine_name, secret_name = fields.bmc_names(upstream_name)
        machine = self.tinkerbell.get(MACHINE, machine_name)
        if machine and mark_of(machine) == mark:
            if (secret := self.tinkerbell.get(SECRET, secret_name)) and mark_of(secret) == mark:
                self.tinkerbell.delete(SECRET, secret)
            self.tinkerbell.delete(MACHINE, machine)


def _connection(hardware: Hardware, earlier: Object) -> Object:
    """Rufio ignores the connection's `port`. Only the option of its IPMI provider has an effect."""
    port, options = hardware.bmc_port, earlier.get("providerOptions") or {}
    connection: Object = {
        "host": hardware.bmc_address,
        "port": port,
        "insecureTLS": hardware.bmc_insecure_tls,
    }
    if port != IPMI_PORT or earlier.get("port", IPMI_PORT) != IPMI_PORT:
        connection["providerOptions"] = options | {
            "ipmitool": (options.get("ipmitool") or {}) | {"port": port}
        }
    return connection


def _matches_stack(entry: Hardware | Template, listing: Listing) -> bool:
    found = listing[HARDWARE if isinstance(entry, Hardware) else TEMPLATE].get(entry.upstream_name)
    if found is None or mark_of(found) != entry.mark:
        return False
    if isinstance(entry, Template):
        return bool(dig(found, "spec", "data") == entry.data)
    # Older stacks drop the agent ID, so it counts as missing only if this stack has had it.
    has_lost_id = entry.agent_id and not dig(found, "spec", "agentID")
    if has_lost_id or dig(found, "spec", "auto", "enrollmentEnabled"):
        return False
    seen = fields.described(found)
    has_labels = entry.labels.items() <= seen.pop("labels").items()
    connection = dig(listing[MACHINE].get(objects.bmc_of(found)), "spec", "connection") or {}
    has_bmc = not entry.bmc_address or _connection(entry, connection).items() <= connection.items()
    return has_labels and has_bmc and all(getattr(entry, name) == value for name, value in seen.items())
