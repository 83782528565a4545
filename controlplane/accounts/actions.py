import secrets
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import ApiToken, Role, SignInLink, User, digest
from controlplane.audit.events import record
from controlplane.errors import Refusal
from controlplane.validation import validate

LINK_LIFETIME = timedelta(hours=1)
TOKEN_DAYS = 365


def find_user(name: str) -> User:
    user = User.objects.filter(username=name, is_active=True).first()
    if user is None:
        raise Refusal(f"There is no user named {name!r}.", "Make one with `nodeyard add-user NAME`.")
    return user


@transaction.atomic
def add_user(name: str, role: Role, *, actor: Actor) -> User:
    authorize(actor, Role.ADMIN)
    user = User(username=name, role=role)
    user.set_unusable_password()
    validate(user)
    user.save()
    record(actor, "user.create", user, after={"role": role})
    return user


@transaction.atomic
def issue_token(user: User, days: int = TOKEN_DAYS, *, actor: Actor) -> str:
    authorize(actor, Role.VIEWER if actor.user == user else Role.ADMIN)
    if not 1 <= days <= 3650:
        raise Refusal(f"A token cannot last {days} days.", "Choose from 1 to 3650.", field="days")
    secret = f"nyt_{secrets.token_urlsafe(32)}"
    expires_at = timezone.now() + timedelta(days=days)
    token = ApiToken.objects.create(user=user, digest=digest(secret), expires_at=expires_at)
    record(actor, "token.create", token, after={"expires_at": expires_at})
    return secret


@transaction.atomic
def issue_sign_in_link(user: User, *, actor: Actor) -> str:
    """Return the path of a link that signs `user` in once."""
    authorize(actor, Role.ADMIN)
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.create(user=user, digest=digest(secret), expires_at=timezone.now() + LINK_LIFETIME)
    record(actor, "user.sign-in-link", user)
    return reverse("sign-in-link", args=[secret])


@transaction.atomic
def spend_sign_in_link(secret: str, *, actor_for: Callable[[User], Actor]) -> User:
    usable = SignInLink.objects.filter(
        digest=digest(secret), expires_at__gt=timezone.now(), user__is_active=True
    )
    link = usable.select_related("user").first()
    if link is None or not usable.delete()[0]:
        raise Refusal(
            "This sign-in link has been used or has expired.",
            "Make a new one on the server with `nodeyard sign-in-link USER`.",
        )
    record(actor_for(link.user), "user.sign-in", link.user)
    return link.user
