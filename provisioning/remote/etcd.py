"""etcd, through the JSON gateway that every member serves, so no host needs etcdctl."""

import ssl
from dataclasses import dataclass

from provisioning.errors import Transient
from provisioning.remote.tunnel import HTTP_ERRORS, Dial, https_pool


@dataclass(frozen=True)
class Member:
    member_id: str
    name: str
    peer_urls: list[str]
    client_urls: list[str]
    is_learner: bool


def list_members(dial: Dial, server_name: str, tls: ssl.SSLContext) -> list[Member]:
    try:
        with https_pool(dial, server_name, tls) as pool:
            listed = pool.request("POST", "/v3/cluster/member/list", json={}).json()["members"]
    except (*HTTP_ERRORS, ValueError, KeyError) as error:
        raise Transient(f"etcd at {server_name} does not list its members: {error}.", "Check it.") from None
    members = [
        Member(
            member_id=f"{int(member['ID']):x}",
            name=member.get("name", ""),  # one that has never started has none
            peer_urls=member.get("peerURLs", []),
            client_urls=member.get("clientURLs", []),
            is_learner=member.get("isLearner", False),
        )
        for member in listed
    ]
    return sorted(members, key=lambda member: member.member_id)
