"""Maps an identity provider's claims to a Nodeyard user and their roles."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from controlplane.accounts import names
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role, User, digest
from controlplane.actions import add_user, sign_out_everywhere
from controlplane.audit.events import record
from controlplane.errors import Forbidden
from controlplane.write_lock import take_write_lock
from nodes.models import Cluster
from nodes.teams import actions
from nodes.teams.group_claims import Groups
from nodes.teams.kubeconfigs import revoke_unentitled


def sign_in(claims: Mapping[str, Any], groups: Groups, *, anonymous: Actor) -> User:
    """Sign a user in, and set their roles from their groups.

    A missing claim can mean a fault at the provider or a person in no group. The two look the same, so the
    stored roles are kept, but they grant nothing until a sign-in succeeds.
    """
    subject = f"{claims['iss']} {claims['sub']}"
    provider = Actor.system("oidc:provider", anonymous.source, anonymous.request_id)
    roles = roles_for([] if groups.withheld else groups.names)  # part of a list would demote the user
    has_any_role = roles["role"] != Role.NONE or roles["grants"]
    with transaction.atomic():
        take_write_lock()
        user = User.objects.filter(oidc_subject=subject).first()
        if user is None and has_any_role:
            user = add_user(_free_name(claims, subject), Role.NONE, actor=provider)
            User.objects.filter(pk=user.pk).update(oidc_subject=subject)
            user.oidc_subject = subject
        if user and (has_any_role or not groups.unread):
            user = actions.write(user, roles, actor=provider)
        if user and has_any_role:
            user.vouched_at = timezone.now()
            user.save(update_fields=["vouched_at"])
        elif user:
            _suspend(user, _refusal(claims, groups).cause, actor=provider)
    if user is None or not has_any_role:
        raise _refusal(claims, groups)
    if not user.is_active:
        raise Forbidden(
            f"User {user} has been deactivated.", "Ask a global admin to activate the user on the Users page."
        )
    record(replace(anonymous, name=user.username), "user.sign-in", user, after={"with": "oidc"})
    return user


def _suspend(user: User, cause: str, *, actor: Actor) -> None:
    if not user.oidc_suspended:
        record(actor, "user.suspend", user, after={"cause": cause})
    user.vouched_at = None
    user.save(update_fields=["vouched_at"])
    sign_out_everywhere(user)
    revoke_unentitled(user.kubeconfigs.all())


def _refusal(claims: Mapping[str, Any], groups: Groups) -> Forbidden:
    name = _name_in(claims)
    if groups.unread:
        first = groups.withheld or groups.unread[0]
        return Forbidden(f"Nodeyard cannot tell which roles {name} has. {first.cause}", first.remedy)
    remedy = "Ask an admin which group to join."
    # A path never matches by its last part, because /shop/admins and /platform/admins are different groups.
    if path := next((one for one in groups.names if one.startswith("/") and _resembles_a_key(one)), None):
        remedy = (
            f"The provider sends groups as paths, such as {path:.100}. If that group should have a role, ask "
            "an admin to write its whole path in NODEYARD_OIDC_ROLES."
        )
    return Forbidden(f"None of the groups of {name} has a role in Nodeyard.", remedy)


def _resembles_a_key(path: str) -> bool:
    return any(path.endswith(f"/{key}") for key in settings.NODEYARD_OIDC_ROLES)


def roles_for(groups: list[str]) -> dict[str, Any]:
    """Return the highest roles that the groups grant, ignoring clusters that do not exist."""
    given = [one for name in groups for one in settings.NODEYARD_OIDC_ROLES.get(name, [])]
    best = {cluster: role for role, cluster in sorted(given, key=lambda one: Role.values.index(one[0]))}
    known = Cluster.objects.filter(name__in=best).values_list("name", flat=True)
    return {"role": best.get("", Role.NONE.value), "grants": {name: best[name] for name in known}}


def _name_in(claims: Mapping[str, Any]) -> str:
    name = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
    return re.sub(r"[^\w.@+-]", "-", name, flags=re.ASCII)[:140].lstrip(".-") or "user"


def _free_name(claims: Mapping[str, Any], subject: str) -> str:
    """Choose an unused user name. Many providers let people pick any name, so it must never match a user."""
    name = _name_in(claims)
    return f"{name}-{digest(subject)[:6]}" if names.name_error(name) else name
