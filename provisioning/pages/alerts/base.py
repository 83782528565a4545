"""An alert, and the button that leads to its fix."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from urllib.parse import urlencode

from django.db.models import Model
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts.access import has_role_on
from controlplane.accounts.models import Role, User
from nodes.models import Cluster, Node
from provisioning.pages.offers import PARAM

MAX_PER_SOURCE = 10
MAX_AGE = timedelta(hours=1)  # no destructive fix is suggested based on an older observation


class Kind(StrEnum):
    HOST_KEY = auto()
    EMPTY_CREDENTIAL = auto()
    UNFINISHED_ROTATION = auto()
    FAILED_SYNC = auto()
    ETCD_UNKNOWN = auto()
    ETCD_MEMBER_DOWN = auto()
    ETCD_QUORUM_LOST = auto()
    ETCD_FULL = auto()
    ETCD_MIXED = auto()
    ETCD_NOT_REDUNDANT = auto()
    CA_EXPIRING = auto()
    ADMIN_CERTIFICATE_EXPIRING = auto()
    ETCD_CERTIFICATE_EXPIRING = auto()
    HOST_CERTIFICATE_EXPIRING = auto()
    SCHEDULE_FAILED = auto()
    SCHEDULE_MISSED = auto()
    SCHEDULE_OVERDUE = auto()
    NOT_SCHEDULED = auto()
    APPROVAL_NEEDED = auto()
    APPROVAL_GIVEN = auto()
    DRIFT = auto()
    NOT_JOINED = auto()
    WRONG_MODE = auto()
    NOT_READY = auto()
    DOWN = auto()
    READINESS_UNKNOWN = auto()
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Fix:
    label: str
    url: str
    role: Role
    on: Model | None = None  # the item that the user needs the role for; if None, the role must be global
    posts: bool = False  # the button acts at once, instead of opening a page

    def is_open_to(self, user: User) -> bool:
        return has_role_on(user, self.role, self.on) if self.on else user.has_role(self.role)


@dataclass(frozen=True)
class Alert:
    kind: Kind
    tone: str
    topic: str
    subject: str
    page: str  # the URL of a page that everyone who sees the alert may open
    text: str  # continues the sentence that begins with `subject`
    fix: Fix | None  # None if the fix must be made outside Nodeyard, in which case `text` describes it
    seen_at: datetime | None = None


def page_of(item: Node | Cluster, section: str = "") -> str:
    page = reverse("node:show" if isinstance(item, Node) else "cluster:show", args=[item.name])
    return f"{page}#{section}" if section else page


def start(label: str, workflow: str, item: Node | Cluster, **params: str) -> Fix:
    """Return a button that opens a workflow's form, filled in for this node or cluster."""
    query = {"workflow": workflow, "nodes" if isinstance(item, Node) else "cluster": item.name}
    query |= {PARAM + name: value for name, value in params.items()}
    return Fix(label, f"{reverse('run-new')}?{urlencode(query)}", Role.OPERATOR, item)


def is_current(seen_at: datetime | None) -> bool:
    return seen_at is not None and timezone.now() - seen_at < MAX_AGE
