"""Who is acting and from where, and the one permission check."""

import getpass
from dataclasses import dataclass, replace

from django.db.models import Model
from django.http import HttpRequest

from controlplane.accounts.access import SYSTEM, Principal, has_role_on
from controlplane.accounts.models import Role, User
from controlplane.errors import Forbidden

STRANGER = "(unknown)"  # no user can have this name


@dataclass(frozen=True)
class Actor:
    name: str
    source: str
    request_id: str = ""
    user: User | None = None
    read_only: bool = False  # their token is
    is_system: bool = False  # passes every check; an actor that has no user either passes none

    @property
    def principal(self) -> Principal:
        return SYSTEM if self.is_system else self.user

    @classmethod
    def of(cls, request: HttpRequest, user: User | None = None) -> "Actor":
        acting = user or request.user
        assert isinstance(acting, User)
        read_only = getattr(getattr(request, "auth", None), "read_only", False)
        return replace(cls.stranger(request), name=acting.username, user=acting, read_only=read_only)

    @classmethod
    def stranger(cls, request: HttpRequest) -> "Actor":
        """Someone who has not signed in. Every permission check refuses them."""
        return cls(STRANGER, request.META.get("REMOTE_ADDR", ""), request.META.get("nodeyard.request_id", ""))

    @classmethod
    def system(cls, name: str, source: str, request_id: str = "") -> "Actor":
        """Nodeyard itself, under the name that the audit is to show."""
        return cls(name, source, request_id, is_system=True)

    @classmethod
    def command_line(cls) -> "Actor":
        return cls.system(f"shell:{getpass.getuser()}", "command line")


def authorize(actor: Actor, role: Role, *items: Model) -> None:
    """The role is needed globally, or in the clusters of all of the `items`."""
    _refuse_unless(has_role_on(actor.principal, role, *items), actor, role)


def admit(actor: Actor, role: Role) -> None:
    """A first check, before it is known which cluster a request is about."""
    _refuse_unless(actor.is_system or bool(actor.user and actor.user.has_role_somewhere(role)), actor, role)


def _refuse_unless(has_role: bool, actor: Actor, role: Role) -> None:
    if not has_role:
        where = " here" if actor.user and actor.user.has_role_somewhere(role) else ""
        cause = f"This needs the {role} role, which {actor.name} does not have{where}."
        raise Forbidden(cause, "Ask an admin.")
    if actor.read_only and role not in (Role.NONE, Role.VIEWER):
        raise read_only_token()


def read_only_token() -> Forbidden:
    return Forbidden("This token is read-only.", "Use one that is not.")
