"""Secrets that other items use by name, so that those items can be shown, exported and kept in Git."""

from django.core.validators import MaxLengthValidator, MinLengthValidator
from django.db import models

from controlplane.encryption import EncryptedTextField
from nodes.models.clusters import BelongsToCluster, Cluster
from nodes.named import Named


class Secret(Named, BelongsToCluster):
    cluster = models.ForeignKey(
        Cluster,
        models.CASCADE,
        related_name="secrets",
        help_text="Only this cluster's add-ons and scripts can use the secret.",
    )
    value = EncryptedTextField(
        # A shorter value could not be masked, because it would match inside ordinary words.
        validators=[MinLengthValidator(4), MaxLengthValidator(64 * 1024)],
        help_text="It is stored encrypted, and never shown again.",
    )
