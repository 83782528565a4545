"""Asking the etcd leader whether a member that does not respond is down, or only unreachable from here."""

import time

from provisioning.remote import waiting
from provisioning.remote.etcd import Peers
from provisioning.steps.base.etcd_access import Access

SILENT_SECONDS = 5  # a member answers the leader's heartbeat every 0.1 s by default
DISCONNECTED = "The etcd leader has no connection to the member."
SILENT = f"The etcd leader has received nothing from the member for at least {SILENT_SECONDS} s."


def lost_members(access: Access, leader: str, unreachable: set[str]) -> dict[str, str]:
    """Return the unreachable members that the leader has lost too, each with the evidence.

    Only the leader is asked, because any other member may itself be cut off.
    """
    peers = access.client.peers(leader)
    if not peers.connected:  # a leader always has peers here, so this one does not report them
        return {}
    # etcd can count a frozen or powered-off member as connected for minutes.
    silent = _silent(access, leader, unreachable & peers.connected, peers)
    return dict.fromkeys(unreachable - peers.connected, DISCONNECTED) | dict.fromkeys(silent, SILENT)


def _silent(access: Access, leader: str, members: set[str], now: Peers) -> set[str]:
    """Return the members that have sent nothing to the leader for `SILENT_SECONDS`."""
    since, earlier = access.earlier_peers.setdefault(leader, (time.monotonic(), now))
    if members & now.heard_since(earlier):  # they may have stopped since, so start again
        since, earlier = access.earlier_peers[leader] = time.monotonic(), now
    for _ in waiting.polls():
        if members <= now.heard_since(earlier) or time.monotonic() - since > SILENT_SECONDS:
            break
        time.sleep(waiting.POLL_SECONDS)
        now = access.client.peers(leader)
    return members - now.heard_since(earlier) if now.is_leader else set()  # followers do not hear each other
