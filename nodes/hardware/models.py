"""Tinkerbell stacks and what is in them. Each object has one owner: it is mirrored, or was entered here."""

import secrets

from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedDictField, EncryptedTextField
from controlplane.errors import Conflict
from nodes import validators
from nodes.hardware.addresses import Interface, values_of
from nodes.named import Named

MAX_TEMPLATE = 256 * 1024  # what Tinkerbell will render


def new_owner() -> str:
    return f"nodeyard_{secrets.token_hex(6)}"  # no object of Cluster API's can have this name


class Stack(Named):
    namespace = models.CharField(
        max_length=63,
        blank=True,
        validators=[validators.validate_namespace],
        help_text="Where Tinkerbell's objects are. By default the kubeconfig's, or `tinkerbell`.",
    )
    is_default = models.BooleanField(
        "default", default=False, help_text="For hardware and templates that name no stack."
    )
    credential = models.ForeignKey(
        "nodes.Credential",
        models.PROTECT,
        null=True,
        blank=True,
        help_text="The account that its machines get, unless a run names another.",
    )
    via = models.ForeignKey(
        "nodes.JumpHost",
        models.PROTECT,
        null=True,
        blank=True,
        help_text="The jump host in front of its machines, if any.",
    )
    image_url = models.CharField(
        "image URL",
        max_length=500,
        blank=True,
        validators=[validators.validate_public_url],
        help_text="For the built-in template: a raw disk image with cloud-init.",
    )
    metadata_url = models.CharField(
        "metadata URL",
        max_length=500,
        blank=True,
        validators=[validators.validate_public_url],
        help_text="For the built-in template: Tootles or Hegel as machines reach it, with its port.",
    )

    owner = models.CharField(
        max_length=63, default=new_owner, editable=False, help_text="The owner label of what we claim."
    )
    server = models.CharField(max_length=500, editable=False)
    access = EncryptedDictField(editable=False, help_text="What was kept of its kubeconfig.")
    synced_at = models.DateTimeField(null=True, blank=True, editable=False)
    problem = models.TextField(blank=True, editable=False, help_text="Why the last sync failed.")
    sync_due_at = models.DateTimeField(null=True, blank=True, editable=False, help_text="Empty is at once.")
    sync_held_until = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=Q(is_default=True), name="one_default_stack"
            )
        ]


class Origin(models.TextChoices):
    MIRRORED = "mirrored"
    ENTERED = "entered"


class StackObject(Named):
    stack = models.ForeignKey(Stack, models.CASCADE, blank=True, help_text="By default the default one.")
    upstream_name = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_kubernetes_name],
        help_text="Its name in the stack; by default the name.",
    )
    origin = models.CharField(max_length=8, choices=Origin, default=Origin.MIRRORED, editable=False)
    deleted_upstream_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(
                fields=["stack", "upstream_name"],
                name="%(class)s_unique_in_stack",
                violation_error_message="The stack already has one of this upstream name.",
            )
        ]

    @property
    def is_mirrored(self) -> bool:
        return self.origin == Origin.MIRRORED

    def read_only(self) -> Conflict:
        return Conflict(
            f"{self} is mirrored from {self.stack}, and read-only here.", "Change or delete it there."
        )


class Pushable(StackObject):
    mark = models.CharField(
        max_length=32, blank=True, editable=False, help_text="Tells what we pushed from a namesake."
    )
    edition = models.PositiveIntegerField(default=0, editable=False)
    pushed_edition = models.PositiveIntegerField(default=0, editable=False)
    push_problem = models.TextField(blank=True, editable=False)

    class Meta(StackObject.Meta):
        abstract = True

    @property
    def is_pushed(self) -> bool:
        return self.pushed_edition == self.edition


class Hardware(Pushable):
    interfaces = models.JSONField(
        default=list,
        help_text="Each with a mac, and optionally ip, netmask, gateway, name_servers and vlan_id. "
        "The first with an IP is the one that boots.",
        blank=True,
    )
    disks = models.JSONField(
        default=list,
        blank=True,
        validators=[validators.validate_disks],
        help_text="The first is the one that is installed on.",
    )
    labels = models.JSONField(default=dict, blank=True, validators=[validators.validate_labels])
    hostname = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_kubernetes_name],
        help_text="Also its Node's name; by default the upstream name.",
    )
    architecture = models.CharField(
        max_length=32, default="x86_64", validators=[validators.validate_argument_value]
    )
    uefi = models.BooleanField("UEFI", default=True)
    bmc_address = models.CharField(
        "BMC address", max_length=253, blank=True, validators=[validators.validate_address]
    )
    bmc_port = models.PositiveIntegerField(
        "BMC port", default=623, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )
    bmc_username = models.CharField("BMC user", max_length=128, blank=True)
    bmc_password = EncryptedTextField("BMC password", blank=True, validators=[MaxLengthValidator(1024)])
    bmc_insecure_tls = models.BooleanField(
        "BMC has an untrusted certificate",
        default=False,
        help_text="Most have one that they made themselves.",
    )

    # As last seen in the stack.
    uid = models.CharField(max_length=64, blank=True, editable=False)
    instance_id = models.CharField(max_length=253, blank=True, editable=False)
    agent_id = models.CharField(max_length=253, blank=True, editable=False)
    bmc_machine = models.CharField(max_length=253, blank=True, editable=False)
    bmc_problem = models.TextField(blank=True, editable=False)
    power = models.CharField(max_length=16, blank=True, editable=False)
    netboot = models.BooleanField(default=False, editable=False)
    taken_by = models.TextField(blank=True, editable=False, help_text="Someone other than this Nodeyard.")

    # What Nodeyard has done with it. No sync takes any of it back.
    claimed = models.BooleanField(default=False, editable=False)
    installed_at = models.DateTimeField(null=True, blank=True, editable=False)
    node = models.OneToOneField(
        "nodes.Node", models.SET_NULL, null=True, blank=True, editable=False, related_name="hardware"
    )
    made_node = models.BooleanField(default=False, editable=False, help_text="If so, it goes at the release.")

    class Meta(Pushable.Meta):
        verbose_name_plural = "hardware"

    def clean(self) -> None:
        if self.bmc_address and not (self.bmc_username and self.bmc_password):
            raise ValidationError({"bmc_password": "A BMC needs a user and a password."})
        if reserved := next((key for key in self.labels if "tinkerbell.org/owner" in key), None):
            raise ValidationError({"labels": f"The label {reserved} follows the claim: leave it out."})

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(node__cluster__in=ids)

    @property
    def boot_interface(self) -> Interface:
        return next((one for one in self.interfaces if one.get("ip")), {})

    @property
    def was_in_stack(self) -> bool:
        return bool(self.uid or self.pushed_edition or self.is_mirrored)

    @property
    def has_bmc(self) -> bool:
        return bool(self.bmc_machine or self.bmc_address)

    @property
    def state(self) -> str:
        if self.deleted_upstream_at:
            return "deleted upstream"
        if self.taken_by:
            return "taken"
        if self.claimed:
            return "installed" if self.installed_at else "claimed"
        return "free" if self.is_pushed else "not pushed"

    @property
    def has_unfinished_workflow(self) -> bool:
        """Of someone else's."""
        workflows = self.stack.tinkerbellworkflow_set.filter(
            hardware_name=self.upstream_name, deleted_upstream_at=None
        )
        return workflows.exclude(state__in=("SUCCESS", "FAILED", "TIMEOUT")).exists()

    def index_addresses(self) -> None:
        self.addresses.all().delete()
        Address.objects.bulk_create(
            Address(hardware=self, value=value) for value in set(values_of(self.interfaces))
        )

    def duplicates(self) -> list[str]:
        """Its MACs on other machines, and its IPs on others of its stack: two sites may share a range."""
        macs, ips = ([one.get(key, "") for one in self.interfaces] for key in ("mac", "ip"))
        shared = Q(value__in=macs) | Q(value__in=ips, hardware__stack=self.stack_id)
        is_forgotten = Q(hardware__deleted_upstream_at__isnull=False, hardware__claimed=False)
        others = Address.objects.exclude(hardware=self.pk or 0).exclude(is_forgotten)
        found = (
            others.filter(shared).order_by("hardware__name", "value").values_list("hardware__name", "value")
        )
        return [f"{name} also has {value}." for name, value in found]


class Address(models.Model):
    """A MAC or an IP of a machine, for look-ups. Not unique, since a stack may hold duplicates."""

    hardware = models.ForeignKey(Hardware, models.CASCADE, related_name="addresses")
    value = models.CharField(max_length=45, db_index=True)

    def __str__(self) -> str:
        return self.value


class Template(Pushable):
    data = EncryptedTextField(
        validators=[MaxLengthValidator(MAX_TEMPLATE)],
        help_text="A Tinkerbell template. Put no secret in it: every Workflow shows it in the stack.",
    )

    class Meta(Pushable.Meta):
        pass


class TinkerbellWorkflow(StackObject):
    hardware_name = models.CharField(max_length=253, blank=True, help_text="As the stack names it.")
    template_name = models.CharField(max_length=253, blank=True)
    state = models.CharField(max_length=32, blank=True)
    actions_done = models.PositiveIntegerField(default=0)
    actions = models.PositiveIntegerField(default=0)
    rendered = EncryptedTextField(blank=True)

    class Meta(StackObject.Meta):
        verbose_name = "Tinkerbell workflow"


class Removal(models.Model):
    """An entered object that was deleted here, and is yet to be deleted in its stack."""

    stack = models.ForeignKey(Stack, models.CASCADE, related_name="removals")
    kind = models.CharField(max_length=16)
    upstream_name = models.CharField(max_length=253)
    mark = models.CharField(max_length=32)

    def __str__(self) -> str:
        return f"{self.kind} {self.upstream_name}"
