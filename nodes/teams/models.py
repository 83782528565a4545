from django.conf import settings
from django.db import models

from controlplane.accounts.models import Role

GRANTABLE = [(role.value, role.label) for role in Role if role != Role.NONE]


class Grant(models.Model):
    """A user's role in one cluster. It adds to their global role."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="grants")
    cluster = models.ForeignKey("nodes.Cluster", models.CASCADE, related_name="grants")
    role = models.CharField(max_length=16, choices=GRANTABLE)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "cluster"], name="one_grant_in_a_cluster")]

    def __str__(self) -> str:
        return f"{self.role}@{self.cluster}"
