import hashlib

from django.contrib.auth.models import AbstractUser
from django.db import models


class Role(models.TextChoices):
    """From least to most: viewers read, operators start runs, admins also change the inventory."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class User(AbstractUser):
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)

    def has_role(self, role: Role) -> bool:
        return self.is_active and Role.values.index(self.role) >= Role.values.index(role)


def digest(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class UserSecret(models.Model):
    """A secret that stands for a user. Only its digest is stored."""

    user = models.ForeignKey(User, models.CASCADE)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.user} #{self.pk}"


class ApiToken(UserSecret):
    pass


class SignInLink(UserSecret):
    """Works once."""
