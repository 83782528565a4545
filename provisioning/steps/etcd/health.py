"""Reading the current health of etcd by asking each member for its status."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from nodes.quorum import Quorum
from provisioning.engine.lease import release_database
from provisioning.errors import Transient, Unreachable
from provisioning.remote.etcd import Etcd, Member, Status
from provisioning.steps.base.etcd_access import CONNECT_SECONDS, LOOPBACK, Access
from provisioning.steps.etcd import leader_contact

SKIP_SECONDS = 20  # how long to skip a member that timed out, so that each step does not wait for it again
UNREACHABLE_REMEDY = (
    "Check that etcd is running on each member's host, and that the control-plane nodes can reach it."
)


@dataclass(frozen=True)
class Health:
    members: list[Member]
    statuses: dict[str, Status]  # of the members that responded, by member id
    endpoints: dict[str, str]  # the URL at which each of them responded
    # Why each other member did not respond. An error alone may be a network fault, so a member counts as down
    # only if `down` has evidence for that.
    errors: dict[str, str] = field(default_factory=dict)
    down: dict[str, str] = field(default_factory=dict)

    def health_of(self, member: Member) -> bool | None:
        """Return whether the member is healthy, or None if that is unknown."""
        is_known = member.member_id in self.statuses or member.member_id in self.down
        return self.is_healthy(member) if is_known else None

    def error_of(self, member: Member) -> str:
        key = member.member_id
        if status := self.statuses.get(key):
            corrupt = "The member's data is corrupt." if "CORRUPT" in status.alarms else ""
            return corrupt or ("" if status.leader_id else "The member has no leader.")
        return self.down.get(key) or self.errors.get(key) or "The member has no client URL yet."

    def problem_of(self, member: Member) -> str:
        """Say what is known about a member that is not known to be healthy."""
        if self.health_of(member) is None:
            return f"The health of the etcd member {member} is unknown. {self.error_of(member)}"
        return f"The etcd member {member} is not healthy. {self.error_of(member)}"

    def is_healthy(self, member: Member) -> bool:
        status = self.statuses.get(member.member_id)
        return bool(status and status.leader_id and "CORRUPT" not in status.alarms)

    def leads(self, member: Member) -> bool:
        status = self.statuses.get(member.member_id)
        return bool(status and status.leader_id == member.member_id)

    @property
    def voters(self) -> list[Member]:
        return [member for member in self.members if not member.is_learner]

    @property
    def quorum(self) -> Quorum:
        return Quorum.of([self.health_of(member) for member in self.voters])

    @property
    def preferred_member(self) -> Member:
        """The member to send requests to: the leader, or else the voting member with the newest data."""
        responding = [member for member in self.voters if member.member_id in self.statuses]
        if not responding:
            raise Transient("No voting member of etcd is reachable.", UNREACHABLE_REMEDY)
        return max(responding, key=lambda one: (self.leads(one), self.statuses[one.member_id].revision))

    @property
    def endpoint(self) -> str:
        return self.endpoints[self.preferred_member.member_id]

    @property
    def status(self) -> Status:
        return self.statuses[self.preferred_member.member_id]

    def with_id(self, member_id: str) -> Member | None:
        return next((member for member in self.members if member.member_id == member_id), None)

    def at(self, *hosts: str) -> Member | None:
        """Find a member by its peer address, which is all that a member has before it first starts."""
        return next((member for member in self.members if set(member.hosts) & set(hosts)), None)


def external_client_urls(member: Member) -> list[str]:
    return [url for url in member.client_urls if urlsplit(url).hostname not in LOOPBACK] or member.client_urls


def read(access: Access) -> Health:
    release_database()
    answers = _ask(access, access.endpoints)
    alive = {url: status for url, status in answers.items() if isinstance(status, Status)}
    members = _listed(access.client, alive)
    if members is None:
        why = next((one.cause for one in answers.values() if isinstance(one, Transient)), "")
        raise Transient(f"No etcd member is reachable from {access.through}. {why}", UNREACHABLE_REMEDY)
    own_urls = {member.member_id: external_client_urls(member) for member in members}
    unasked = sorted({url for urls in own_urls.values() for url in urls} - answers.keys())
    access.endpoints.extend(unasked)
    answers |= _ask(access, unasked)
    statuses, endpoints, errors = {}, {}, {}
    for member_id, urls in own_urls.items():
        for url in urls:
            if isinstance(status := answers[url], Status) and status.member_id == member_id:
                statuses[member_id], endpoints[member_id] = status, url
            else:
                errors[member_id] = getattr(status, "cause", f"A different etcd member responds at {url}.")
    # The leader has applied every change that it has acknowledged; another member's list may lag.
    by_leader = {endpoints[key]: status for key, status in statuses.items() if status.leader_id == key}
    down = _down(access, by_leader, own_urls.keys() - statuses.keys())
    return Health(_listed(access.client, by_leader) or members, statuses, endpoints, errors, down)


def _down(access: Access, leaders: Iterable[str], unreachable: set[str]) -> dict[str, str]:
    for url in leaders if unreachable else ():
        with suppress(Transient):
            return leader_contact.lost_members(access, url, unreachable)
    return {}


def _listed(client: Etcd, alive: dict[str, Status]) -> list[Member] | None:
    for url in sorted(alive, key=lambda url: not alive[url].leader_id):
        try:
            return client.members(url)
        except Unreachable:
            raise
        except Transient:  # a learner does not serve the member list
            continue
    return None


def _ask(access: Access, endpoints: Iterable[str]) -> dict[str, Status | Transient]:
    """Ask all endpoints for their status in parallel, so that dead members cost only one timeout in all."""

    def status(endpoint: str) -> Status | Transient:
        began = time.monotonic()
        if endpoint in access.timed_out and began < access.timed_out[endpoint][0]:
            return access.timed_out[endpoint][1]
        try:
            return access.client.status(endpoint)
        except Unreachable:  # the SSH connection failed, which says nothing about the member
            raise
        except Transient as error:
            if time.monotonic() - began > CONNECT_SECONDS / 2:
                access.timed_out[endpoint] = time.monotonic() + SKIP_SECONDS, error
            return error

    urls = list(endpoints)
    with ThreadPoolExecutor(max(len(urls), 1)) as pool:
        return dict(zip(urls, pool.map(status, urls), strict=True))
