"""Changes to users, their global roles and their roles in clusters."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from controlplane import actions as accounts
from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role, User
from controlplane.audit.events import record
from controlplane.errors import Conflict, Refusal
from controlplane.validation import validate
from controlplane.write_lock import begin_change
from nodes.models import Cluster
from nodes.models.teams import GRANTABLE, Grant
from nodes.teams.kubeconfigs import revoke_unentitled


def grants_of(user: User) -> dict[str, str]:
    """Return the user's roles, keyed by cluster name."""
    return dict(sorted((grant.cluster.name, grant.role) for grant in user.grants.all()))


@transaction.atomic
def add_user(name: str, fields: Mapping[str, Any], *, actor: Actor) -> User:
    try:
        user = accounts.add_user(name, fields.get("role", Role.NONE), actor=actor)
    except Refusal as refusal:
        refusal.field = refusal.field.removeprefix("user")
        raise
    return write(user, fields, actor=actor)


@transaction.atomic
def change_user(user: User, fields: Mapping[str, Any], *, actor: Actor) -> User:
    authorize(actor, Role.ADMIN)
    begin_change(user)
    admins = [one for one in User.objects.filter(role=Role.ADMIN) if one.has_role(Role.ADMIN)]
    before = _permissions_of(user)
    if user.oidc_subject and any(
        fields.get(name, before[name]) != before[name] for name in ("role", "grants")
    ):
        cause = (
            f"The roles of {user} come from their groups at the identity provider, and cannot be "
            "edited in Nodeyard."
        )
        raise Conflict(
            cause, "Change the user's groups at the provider, or change NODEYARD_OIDC_ROLES.", field="role"
        )
    write(user, fields, actor=actor)
    if admins == [user] and not user.has_role(Role.ADMIN):
        raise Conflict(
            f"{user} is the last active global admin.",
            "Make another user a global admin first.",
            field="role",
        )
    return user


def write(user: User, fields: Mapping[str, Any], *, actor: Actor) -> User:
    """Save `role`, `is_active` and `grants`. The caller must authorize and open a transaction."""
    before = _permissions_of(user)
    after = {name: fields[name] for name, value in before.items() if fields.get(name, value) != value}
    if not after:
        return user
    user.role, user.is_active = after.get("role", user.role), after.get("is_active", user.is_active)
    validate(user)
    user.save(update_fields=["role", "is_active"])
    # Also on reactivation: an earlier release left a deactivated user's sessions in place.
    if "is_active" in after:
        accounts.sign_out_everywhere(user)
    if "grants" in after:
        _replace_grants(user, after["grants"])
    revoke_unentitled(user.kubeconfigs.all())
    record(actor, "user.update", user, before={name: before[name] for name in after}, after=after)
    return User.objects.get(pk=user.pk)


def _permissions_of(user: User) -> dict[str, Any]:
    return {"role": user.role, "is_active": user.is_active, "grants": grants_of(user)}


def _replace_grants(user: User, roles: Mapping[str, str]) -> None:
    clusters = dict(Cluster.objects.filter(name__in=roles).values_list("name", "pk"))
    for name, role in roles.items():
        if name not in clusters:
            raise Refusal(
                f"There is no cluster named {name!r:.80}.",
                "Check the name, or add the cluster first.",
                field="grants",
            )
        if role not in dict(GRANTABLE):
            raise Refusal(f"{role!r:.80} is not a role.", "Use viewer, operator or admin.", field="grants")
    user.grants.all().delete()
    Grant.objects.bulk_create(Grant(user=user, cluster_id=clusters[name], role=roles[name]) for name in roles)
