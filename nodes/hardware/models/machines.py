"""The machines of a Tinkerbell stack, and the index of their addresses."""

from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedTextField
from nodes import validators
from nodes.disks import DiskSelector
from nodes.hardware import addresses
from nodes.hardware.addresses import Interface, values_of
from nodes.hardware.facts import Facts
from nodes.hardware.models.stacks import Pushable
from nodes.named import Manageable

DISCOVERED = "tinkerbell.org/auto-discovered"  # the label of Hardware that Tinkerbell's discovery created


class BondMode(models.TextChoices):
    ACTIVE_BACKUP = "active-backup", "active-backup"
    LACP = "802.3ad", "802.3ad (LACP)"


class Hardware(Pushable, Manageable):
    interfaces = models.JSONField(
        default=list,
        help_text="Each interface has a `mac`, and optionally `ip`, `netmask`, `gateway`, "
        "`name_servers` and `vlan_id`. "
        "The machine boots from the first interface that has an IP address.",
        blank=True,
    )
    disks = models.JSONField(
        default=list,
        blank=True,
        validators=[validators.validate_disks],
        help_text="Device names. The operating system is installed on the first, "
        "unless an install disk is set.",
    )
    install_disk = models.CharField(
        max_length=300,
        blank=True,
        validators=[validators.validate_disk_selector],
        help_text="The disk for the operating system, such as serial=S3Z9NB0K, wwn=0x5002538e40a1b2c3 or "
        "size=480GB. Unlike a device name, this means the same disk at every boot.",
    )
    bond_mode = models.CharField(
        max_length=16,
        blank=True,
        choices=BondMode,
        help_text="If set, the installed system has the boot interface's address on a bond.",
    )
    bond_interfaces = models.JSONField(
        default=list,
        blank=True,
        help_text="The MAC addresses of the interfaces to bond with the boot interface. "
        "Optional if the machine has only one interface without an IP address.",
    )
    labels = models.JSONField(default=dict, blank=True, validators=[validators.validate_labels])
    hostname = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_kubernetes_name],
        help_text="Also used as the Kubernetes Node name. Defaults to the upstream name.",
    )
    architecture = models.CharField(
        max_length=32, default="x86_64", validators=[validators.validate_argument_value]
    )
    uefi = models.BooleanField("UEFI", default=True)
    bmc_address = models.CharField(
        "BMC address", max_length=253, blank=True, validators=[validators.validate_address]
    )
    bmc_port = models.PositiveIntegerField(
        "BMC port",
        default=623,
        help_text="The IPMI port. Redfish always uses port 443.",
        validators=[MinValueValidator(1), MaxValueValidator(65535)],
    )
    bmc_username = models.CharField("BMC user", max_length=128, blank=True)
    bmc_password = EncryptedTextField("BMC password", blank=True, validators=[MaxLengthValidator(1024)])
    bmc_insecure_tls = models.BooleanField(
        "BMC has an untrusted certificate",
        default=False,
        help_text="Skip verification of the BMC's TLS certificate. Most BMCs have a self-signed one.",
    )

    # Observed in the stack at the last sync.
    uid = models.CharField(max_length=64, blank=True, editable=False)
    instance_id = models.CharField(max_length=253, blank=True, editable=False)
    agent_id = models.CharField(max_length=253, blank=True, editable=False)
    bmc_machine = models.CharField(max_length=253, blank=True, editable=False)
    bmc_problem = models.TextField(blank=True, editable=False)
    power = models.CharField(max_length=16, blank=True, editable=False)
    netboot = models.BooleanField(default=False, editable=False)
    taken_by = models.TextField(
        blank=True,
        editable=False,
        help_text="The other owner, or the condition, that keeps Nodeyard from using the machine.",
    )

    # Reported by the machine, to Tinkerbell or to a run.
    facts = models.JSONField(
        default=dict,
        blank=True,
        editable=False,
        help_text="The machine's CPUs, memory, disks, interfaces and maker.",
    )
    facts_at = models.DateTimeField(
        null=True,
        blank=True,
        editable=False,
        help_text="When the facts were reported. Null if that is unknown.",
    )
    attributes_digest = models.CharField(max_length=64, blank=True, editable=False)

    # Recorded by Nodeyard's runs. A sync never overwrites these fields.
    claimed = models.BooleanField(default=False, editable=False)
    installed_at = models.DateTimeField(null=True, blank=True, editable=False)
    node = models.OneToOneField(
        "nodes.Node", models.SET_NULL, null=True, blank=True, editable=False, related_name="hardware"
    )
    made_node = models.BooleanField(
        default=False,
        editable=False,
        help_text="Whether `provision` added the node. If so, `deprovision` deletes it.",
    )
    system_disks = models.JSONField(
        default=list,
        blank=True,
        editable=False,
        help_text="The disk of each installation since the machine was last wiped, oldest first. "
        "An empty string is a disk that Nodeyard does not know.",
    )
    erased_disks = models.JSONField(
        default=list,
        blank=True,
        editable=False,
        help_text="The disks that have been erased since the last installation, while others hold data.",
    )
    fleet_group = models.CharField(
        max_length=200,
        blank=True,
        editable=False,
        help_text="The fleet file and its group, as file/group, for which the machine was chosen.",
    )
    data_of = models.CharField(
        max_length=320,
        blank=True,
        editable=False,
        help_text="The name of the cluster whose data is on the disks, until the machine is wiped.",
    )
    data_of_cluster = models.ForeignKey(
        "nodes.Cluster", models.SET_NULL, null=True, blank=True, editable=False, related_name="+"
    )

    class Meta(Pushable.Meta):
        verbose_name_plural = "hardware"

    def clean(self) -> None:
        known = {one.get("mac") for one in self.interfaces}
        members = self.bond_interfaces
        if not (isinstance(members, list) and all(addresses.mac(mac) in known for mac in members)):
            message = "List only MAC addresses of the machine's own interfaces."
            raise ValidationError({"bond_interfaces": message})
        if self.bmc_address and not (self.bmc_username and self.bmc_password):
            raise ValidationError({"bmc_password": "A BMC needs a user and a password."})
        if reserved := next((key for key in self.labels if "tinkerbell.org/owner" in key), None):
            message = (
                f"Nodeyard sets the label {reserved} when it claims the machine. Remove it from the labels."
            )
            raise ValidationError({"labels": message})

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(node__cluster__in=ids)

    @property
    def boot_interface(self) -> Interface:
        return next((one for one in self.interfaces if one.get("ip")), {})

    @property
    def known_facts(self) -> Facts:
        return Facts.model_validate(self.facts)

    @property
    def selectable_labels(self) -> dict[str, str]:
        return self.labels | self.known_facts.as_labels()

    def disk_selector(self, chosen: str = "") -> DiskSelector | None:
        """Return the selector of the install disk. Raise ValueError if a mirrored device name is invalid."""
        text = chosen or self.install_disk or next(iter(self.disks), "")
        return DiskSelector.parse(text) if text else None

    @property
    def is_pending(self) -> bool:
        """Whether Tinkerbell has discovered the machine, and nobody has given it an address yet."""
        return self.is_mirrored and DISCOVERED in self.labels and not self.boot_interface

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
        if self.is_pending:
            return "pending"
        return "free" if self.is_pushed else "not pushed"

    @property
    def has_unfinished_workflow(self) -> bool:
        """Whether the stack has an unfinished Workflow for this machine that Nodeyard did not create."""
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
        """Describe each MAC that another machine has, and each IP that another machine in this stack has.

        IP addresses are compared only within a stack, since two sites may use the same range.
        """
        macs, ips = ([one.get(key, "") for one in self.interfaces] for key in ("mac", "ip"))
        shared = Q(value__in=macs) | Q(value__in=ips, hardware__stack=self.stack_id)
        is_forgotten = Q(hardware__deleted_upstream_at__isnull=False, hardware__claimed=False)
        others = Address.objects.exclude(hardware=self.pk or 0).exclude(is_forgotten)
        found = (
            others.filter(shared).order_by("hardware__name", "value").values_list("hardware__name", "value")
        )
        return [f"{name} also has {value}." for name, value in found]


class Address(models.Model):
    """A machine's MAC or IP address, indexed for look-ups. Not unique, since a stack may have duplicates."""

    hardware = models.ForeignKey(Hardware, models.CASCADE, related_name="addresses")
    value = models.CharField(max_length=45, db_index=True)

    def __str__(self) -> str:
        return self.value
