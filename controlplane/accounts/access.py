"""What a user reaches with the roles that they have in some clusters only.

A model says which of its rows belong to given clusters with `of_clusters(ids) -> Q`. Rows of any other model
need a global role.
"""

from typing import Final, TypeVar

from django.contrib.auth.models import AnonymousUser
from django.db.models import Model, QuerySet

from controlplane.accounts.models import Role, User

M = TypeVar("M", bound=Model)


class System:
    """Nodeyard itself, or someone with a shell on its server. It has every role."""


SYSTEM: Final = System()
Principal = User | System | AnonymousUser | None  # the last two have no role at all


def visible(rows: QuerySet[M], user: Principal, role: Role = Role.VIEWER) -> QuerySet[M]:
    """The rows on which the user has this role."""
    if user is SYSTEM or (isinstance(user, User) and user.has_role(role)):
        return rows
    clusters = user.clusters_with(role) if isinstance(user, User) else []
    of_clusters = getattr(rows.model, "of_clusters", None)
    return rows.filter(of_clusters(clusters)) if clusters and of_clusters else rows.none()


def has_role_on(user: Principal, role: Role, *items: Model) -> bool:
    """Globally, or in the clusters of all of the `items`."""
    if not isinstance(user, User):
        return user is SYSTEM
    if user.has_role(role):
        return True
    ids: dict[type[Model], set[int]] = {}
    for item in items:
        ids.setdefault(type(item), set()).add(item.pk)
    return bool(ids) and all(
        visible(model._default_manager.filter(pk__in=pks), user, role).count() == len(pks)
        for model, pks in ids.items()
    )
