"""Plans the import of hardware and templates. They count as added in Nodeyard, so they are pushed."""

import secrets
from typing import Any, TypeVar

from nodes.hardware import addresses, live_edits
from nodes.hardware.actions import LONGEST_NAME
from nodes.hardware.models import Address, Hardware, Origin, Stack, Template
from nodes.imports.changes import Registry, errors_at_line, merged_with, skipped
from nodes.imports.formats import nodeyard_export
from nodes.imports.parsed_file import Entry, InvalidInput, ParsedFile

Item = TypeVar("Item", Hardware, Template)


class StackPlanner:
    def __init__(self, parsed: ParsedFile, stack: str) -> None:
        self.parsed, self._stacks = parsed, Registry(Stack, iter(Stack.objects.defer("access")))
        self._stack = stack or next((one.name for one in self._stacks.by_name.values() if one.is_default), "")
        self.hardware = Registry(
            Hardware,
            iter(Hardware.objects.select_related("stack").defer("stack__access") if parsed.hardware else ()),
        )
        self.templates = Registry(Template, iter(Template.objects.all() if parsed.templates else ()))
        known = (*self.hardware.by_name.values(), *self.templates.by_name.values())
        self._upstream = {(type(one), one.stack_id, one.upstream_name): one for one in known}
        live = Address.objects.exclude(hardware__deleted_upstream_at__isnull=False, hardware__claimed=False)
        owners = live.values_list("value", "hardware__stack", "hardware__name") if parsed.hardware else []
        self._owners = {_key(value, stack_id): name for value, stack_id, name in owners}

    def add_hardware(self, entry: Entry) -> None:
        fields = dict(entry.fields)
        known = self.hardware.by_name.get(entry.name)
        if known and self.parsed.is_exact:  # a field that is left out stays as it is
            fields = {
                "interfaces": known.interfaces,
                "stack": str(known.stack),
                "upstream_name": known.upstream_name,
            } | fields
        with errors_at_line(entry, "interfaces"):
            fields["interfaces"] = addresses.read_interfaces(fields.get("interfaces"))
        if (machine := self._put(self.hardware, entry, fields)) is None:
            return
        address, user, password = (
            fields.get(name, getattr(machine, name))
            for name in ("bmc_address", "bmc_username", "bmc_password")
        )
        if address and not (user and password):
            cause = f"The BMC of {entry.name:.80} is missing its user or password."
            if self.parsed.format != nodeyard_export.FORMAT:
                raise InvalidInput(entry.line, cause, "Add both to the file, or remove the BMC address.")
            self.parsed.warn(
                entry.line,
                cause,
                "An export contains no secrets. Set the BMC user and password on the machine's page.",
            )
        for value in addresses.values_of(fields["interfaces"]):
            if (
                owner := self._owners.setdefault(_key(value, machine.stack_id), machine.name)
            ) != machine.name:
                raise InvalidInput(
                    entry.line, f"{owner} also has {value}.", "Give each machine unique MAC and IP addresses."
                )

    def add_template(self, entry: Entry) -> None:
        self._put(self.templates, entry, dict(entry.fields))

    def _put(self, registry: Registry[Item], entry: Entry, fields: dict[str, Any]) -> Item | None:
        """Plan the change to one machine or template. Return None if it is skipped."""
        name, upstream_name = fields.pop("stack", "") or self._stack, fields.pop("upstream_name", "")
        upstream_name = upstream_name or entry.name.lower()
        if not name:
            registry.changes.append(
                skipped(registry.model(name=entry.name, **fields), entry, "There is no Tinkerbell stack.")
            )
            if not self.parsed.has_errors:
                self.parsed.fail(
                    None,
                    "There is no Tinkerbell stack to import hardware and templates into.",
                    "Add a stack on the Stacks page first.",
                )
            return None
        stack = self._stacks.find(name, entry.line)
        item = self._upstream.get((registry.model, stack.pk, upstream_name)) or registry.model()
        assert isinstance(item, registry.model)
        if item.pk and item.is_mirrored:
            self.parsed.warn(
                entry.line,
                f"{item} is skipped, because it is mirrored from stack {stack}.",
                "Change it in the stack instead.",
            )
            registry.changes.append(skipped(item, entry, f"It is mirrored from stack {stack}."))
            return None
        if not item.pk:
            fields = self._fields_of_new(registry, item, entry, stack, upstream_name) | fields
        elif isinstance(item, Hardware):
            fields |= {} if self.parsed.is_exact else _merged_with_existing(item, fields)
            with errors_at_line(entry):
                live_edits.require_confirmation(item, fields, confirm="")
        return registry.put(item, fields if self.parsed.is_exact else merged_with(item, fields), entry)

    def _fields_of_new(
        self, registry: Registry[Item], item: Item, entry: Entry, stack: Stack, upstream_name: str
    ) -> dict[str, Any]:
        if len(upstream_name) > LONGEST_NAME:
            raise InvalidInput(entry.line, "The name is too long.", f"Use up to {LONGEST_NAME} characters.")
        item.origin, item.mark, item.edition = Origin.ENTERED, secrets.token_hex(8), 1
        is_taken = entry.name in registry.by_name and registry.by_name[entry.name].stack_id != stack.pk
        name = registry.free_name(f"{stack.name[:60]}-{entry.name}") if is_taken else entry.name
        hostname: dict[str, str] = {"hostname": upstream_name} if isinstance(item, Hardware) else {}
        return {"name": name, "stack": stack, "upstream_name": upstream_name, **hostname}


def _merged_with_existing(machine: Hardware, fields: dict[str, Any]) -> dict[str, Any]:
    """Merge the file's interfaces and disks with the machine's existing ones.

    The file's come first, because the machine boots from the first interface and is installed on the first
    disk.
    """
    taken, disks = set(addresses.values_of(fields["interfaces"])), fields.get("disks", [])
    others = [one for one in machine.interfaces if not taken.intersection(addresses.values_of([one]))]
    more_disks = [one for one in machine.disks if one not in disks]
    by_mac = {one["mac"]: one for one in machine.interfaces}
    given = [by_mac.get(one["mac"], {}) | one for one in fields["interfaces"]]
    return {"interfaces": [*given, *others], "disks": [*disks, *more_disks]}


def _key(address: str, stack_id: int) -> tuple[str, int]:
    """Return an address's uniqueness key. A MAC is unique across all stacks, and an IP within its stack."""
    return address, 0 if addresses.mac(address) == address else stack_id
