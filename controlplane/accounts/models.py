import hashlib
from datetime import datetime, timedelta
from functools import cached_property

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone


class Role(models.TextChoices):
    """The roles in ascending order. Viewers read, operators also start runs, admins also edit inventory."""

    NONE = "none"  # no global role; the user may still have roles in single clusters
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


def includes(held: str, wanted: Role) -> bool:
    return Role.values.index(held) >= Role.values.index(wanted)


class User(AbstractUser):
    role = models.CharField(
        max_length=16,
        choices=Role,
        default=Role.NONE,
        help_text="The user's global role, which applies in every cluster.",
    )
    oidc_subject = models.CharField(
        max_length=800,
        null=True,
        blank=True,
        unique=True,
        editable=False,
        help_text="The OpenID Connect issuer and subject that identify the user.",
    )
    vouched_at = models.DateTimeField(
        null=True,
        blank=True,
        editable=False,
        help_text="When the user last signed in through the identity provider.",
    )

    @property
    def oidc_expires_at(self) -> datetime | None:
        return self.vouched_at and self.vouched_at + timedelta(hours=settings.NODEYARD_OIDC_HOURS)

    @property
    def oidc_expired(self) -> bool:
        """Whether the user's OpenID Connect sign-in has expired. They may have left the organisation."""
        until = self.oidc_expires_at
        return bool(self.oidc_subject) and (until is None or until <= timezone.now())

    @property
    def oidc_suspended(self) -> bool:
        """Whether the user's last OIDC sign-in gave them no role. Stored roles then grant nothing."""
        return bool(self.oidc_subject) and self.vouched_at is None

    def has_role(self, role: Role) -> bool:
        """Return whether the user has this role, or a higher one, globally."""
        return self._holds(self.role, role)

    def has_role_somewhere(self, role: Role) -> bool:
        return self.has_role(role) or bool(self.clusters_with(role))

    def clusters_with(self, role: Role) -> list[int]:
        return [cluster for cluster, held in self._granted if self._holds(held, role)]

    def _holds(self, held: str, wanted: Role) -> bool:
        return self.is_active and not self.oidc_suspended and includes(held, wanted)

    @cached_property
    def _granted(self) -> list[tuple[int, str]]:
        return list(self.grants.values_list("cluster", "role"))  # `grants` is defined in the `nodes` app


def digest(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class UserSecret(models.Model):
    """A secret that authenticates a user. Only its digest is stored."""

    user = models.ForeignKey(User, models.CASCADE)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.user} #{self.pk}"


class ApiToken(UserSecret):
    name = models.CharField(max_length=100, blank=True, help_text="A note on what the token is used for.")
    read_only = models.BooleanField(
        default=False, help_text="If true, the token can only read, whatever roles its user has."
    )
    revoked_at = models.DateTimeField(null=True, blank=True)
    used_at = models.DateTimeField(
        null=True, blank=True, help_text="When the token was last used. Updated at most once an hour."
    )

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.expires_at <= timezone.now():
            return "expired"
        return "active" if self.user.is_active and not self.user.oidc_expired else "suspended"


class SignInLink(UserSecret):
    """A single-use link that signs a user in."""
