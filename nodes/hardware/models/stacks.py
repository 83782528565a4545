"""Tinkerbell stacks and their objects.

An object is either mirrored from its stack and read-only, or added in Nodeyard (origin `entered`) and pushed
to the stack.
"""

import secrets

from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedDictField, EncryptedTextField
from controlplane.errors import Conflict
from nodes import validators
from nodes.named import Named

MAX_TEMPLATE = 256 * 1024  # the largest template that Tinkerbell renders


def new_owner() -> str:
    return f"nodeyard_{secrets.token_hex(6)}"  # the underscore rules out a clash with a Cluster API name


class Stack(Named):
    namespace = models.CharField(
        max_length=63,
        blank=True,
        validators=[validators.validate_namespace],
        help_text="The namespace of Tinkerbell's objects. "
        "Defaults to the kubeconfig's namespace, or else `tinkerbell`.",
    )
    is_default = models.BooleanField(
        "default",
        default=False,
        help_text="Use this stack for hardware and templates that do not specify one.",
    )
    credential = models.ForeignKey(
        "nodes.Credential",
        models.PROTECT,
        null=True,
        blank=True,
        help_text="The SSH credential to set up on installed machines, unless a run specifies another.",
    )
    via = models.ForeignKey(
        "nodes.JumpHost",
        models.PROTECT,
        null=True,
        blank=True,
        help_text="The jump host through which this stack's machines are reached, if any.",
    )
    image_url = models.CharField(
        "image URL",
        max_length=500,
        blank=True,
        validators=[validators.validate_public_url],
        help_text="The URL of a raw disk image that includes cloud-init. Used by the built-in template.",
    )
    image_checksum = models.CharField(
        max_length=400,
        blank=True,
        validators=[validators.validate_checksum],
        help_text="The SHA-256 or SHA-512 of the file at the image URL. "
        "It is verified before a disk is touched.",
    )
    action_registry = models.CharField(
        max_length=200,
        blank=True,
        validators=[validators.validate_image_prefix],
        help_text="Your own registry for the container images that the machines run, such as "
        "registry.example:5000/tinkerbell. By default, they are pulled from quay.io and docker.io.",
    )
    metadata_url = models.CharField(
        "metadata URL",
        max_length=500,
        blank=True,
        validators=[validators.validate_public_url],
        help_text="The URL at which machines reach the metadata service (Tootles or Hegel), including the "
        "port. Used by the built-in template.",
    )

    owner = models.CharField(
        max_length=63,
        default=new_owner,
        editable=False,
        help_text="The value of the owner label that Nodeyard sets on hardware that it claims.",
    )
    server = models.CharField(max_length=500, editable=False)
    access = EncryptedDictField(
        editable=False, help_text="The CA, server name and credentials from the stack's kubeconfig."
    )
    synced_at = models.DateTimeField(null=True, blank=True, editable=False)
    problem = models.TextField(blank=True, editable=False, help_text="Why the last sync failed.")
    sync_due_at = models.DateTimeField(
        null=True, blank=True, editable=False, help_text="When the next sync is due. Null means immediately."
    )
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
    stack = models.ForeignKey(
        Stack,
        models.CASCADE,
        blank=True,
        help_text="The Tinkerbell stack. If empty, the default stack is used.",
    )
    upstream_name = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_kubernetes_name],
        help_text="The name of the Kubernetes object in the stack. Defaults to the name in Nodeyard.",
    )
    origin = models.CharField(max_length=8, choices=Origin, default=Origin.MIRRORED, editable=False)
    deleted_upstream_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(
                fields=["stack", "upstream_name"],
                name="%(class)s_unique_in_stack",
                violation_error_message="The stack already has an object of this kind with "
                "this upstream name.",
            )
        ]

    @property
    def is_mirrored(self) -> bool:
        return self.origin == Origin.MIRRORED

    def read_only(self) -> Conflict:
        return Conflict(
            f"{self} is mirrored from stack {self.stack}, so it is read-only in Nodeyard.",
            "Change or delete it in the stack instead.",
        )


class Pushable(StackObject):
    mark = models.CharField(
        max_length=32,
        blank=True,
        editable=False,
        help_text="A random value that tells an object pushed by Nodeyard from another object "
        "with the same name.",
    )
    edition = models.PositiveIntegerField(default=0, editable=False)
    pushed_edition = models.PositiveIntegerField(default=0, editable=False)
    push_problem = models.TextField(blank=True, editable=False)

    class Meta(StackObject.Meta):
        abstract = True

    @property
    def is_pushed(self) -> bool:
        return self.pushed_edition == self.edition


class Template(Pushable):
    data = EncryptedTextField(
        validators=[MaxLengthValidator(MAX_TEMPLATE)],
        help_text="The Tinkerbell template, as YAML. Do not put secrets in it: "
        "every Workflow that uses it exposes the text in the stack.",
    )

    class Meta(Pushable.Meta):
        pass


class TinkerbellWorkflow(StackObject):
    hardware_name = models.CharField(
        max_length=253, blank=True, help_text="The name of the Hardware object in the stack."
    )
    template_name = models.CharField(max_length=253, blank=True)
    state = models.CharField(max_length=32, blank=True)
    actions_done = models.PositiveIntegerField(default=0)
    actions = models.PositiveIntegerField(default=0)
    rendered = EncryptedTextField(blank=True)

    class Meta(StackObject.Meta):
        verbose_name = "Tinkerbell workflow"


class Removal(models.Model):
    """An object that was added and then deleted in Nodeyard, and must still be deleted from its stack."""

    stack = models.ForeignKey(Stack, models.CASCADE, related_name="removals")
    kind = models.CharField(max_length=16)
    upstream_name = models.CharField(max_length=253)
    mark = models.CharField(max_length=32)

    def __str__(self) -> str:
        return f"{self.kind} {self.upstream_name}"
