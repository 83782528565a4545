"""What a user reaches with the roles that they have in some clusters only.

A model says which of its rows belong to given clusters with `of_clusters(ids) -> Q`. Rows of any other model
need a global role.
"""

from typing import Any, TypeVar

from django.db.models import Model, QuerySet

from controlplane.accounts.models import Role, User

M = TypeVar("M", bound=Model)


def visible(rows: QuerySet[M], user: Any, role: Role = Role.VIEWER) -> QuerySet[M]:
    """Those on which the user has this role. None is Nodeyard itself."""
    if user is None or (isinstance(user, User) and user.has_role(role)):
        return rows
    clusters = user.clusters_with(role) if isinstance(user, User) else []
    of_clusters = getattr(rows.model, "of_clusters", None)
    return rows.filter(of_clusters(clusters)) if clusters and of_clusters else rows.none()


def has_role_on(user: User, role: Role, *items: Model) -> bool:
    if user.has_role(role):
        return True
    ids: dict[type[Model], set[int]] = {}
    for item in items:
        ids.setdefault(type(item), set()).add(item.pk)
    return bool(ids) and all(
        visible(model._default_manager.filter(pk__in=pks), user, role).count() == len(pks)
        for model, pks in ids.items()
    )
