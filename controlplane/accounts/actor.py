"""Who is acting and from where, and the one permission check."""

import getpass
from dataclasses import dataclass

from django.http import HttpRequest

from controlplane.accounts.models import Role, User
from controlplane.errors import Forbidden


@dataclass(frozen=True)
class Actor:
    name: str
    source: str
    request_id: str = ""
    user: User | None = None  # None is Nodeyard itself, or someone with a shell on its server

    @classmethod
    def of(cls, request: HttpRequest, user: User | None = None) -> "Actor":
        acting = user or request.user
        assert isinstance(acting, User)
        meta = request.META
        return cls(acting.username, meta.get("REMOTE_ADDR", ""), meta.get("nodeyard.request_id", ""), acting)

    @classmethod
    def command_line(cls) -> "Actor":
        return cls(f"shell:{getpass.getuser()}", "command line")


def authorize(actor: Actor, role: Role) -> None:
    if actor.user and not actor.user.has_role(role):
        raise Forbidden(f"This needs the {role} role, which {actor.name} does not have.", "Ask an admin.")
