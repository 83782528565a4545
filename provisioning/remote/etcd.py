"""A client for etcd's JSON gateway. Every member serves the gateway, so no host needs etcdctl."""

import base64
import io
import json
import re
import ssl
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from provisioning.errors import Transient
from provisioning.remote.transfers import Transfer
from provisioning.remote.tunnel import HTTP_ERRORS, REQUEST_SECONDS, Stream, https_pool

CLIENT_PORT, PEER_PORT, METRICS_PORT = 2379, 2380, 2381
STATUS_SECONDS = 5
NO_SPACE = "NOSPACE"


@dataclass(frozen=True)
class Member:
    member_id: str
    name: str
    peer_urls: list[str]
    client_urls: list[str]
    is_learner: bool

    def __str__(self) -> str:
        return f"{self.name or '(never started)'} ({self.member_id})"

    @property
    def hosts(self) -> list[str]:
        return [urlsplit(url).hostname or "" for url in self.peer_urls]


@dataclass(frozen=True)
class Status:
    """The status that an etcd member reports about itself."""

    member_id: str
    leader_id: str  # empty if the member knows of no leader
    version: str
    size: int
    revision: int
    alarms: list[str]
    certificate_expires_at: datetime
    size_in_use: int = 0


@dataclass(frozen=True)
class Peers:
    """What an etcd member's metrics say about the other members, by their IDs."""

    is_leader: bool
    connected: set[str]
    received_bytes: dict[str, float]

    def heard_since(self, earlier: "Peers") -> set[str]:
        now, before = self.received_bytes, earlier.received_bytes
        return {member for member in now if now.get(member) != before.get(member)}


def url(host: str, port: int) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


class Etcd:
    """An etcd client. Each call names the member to send the request to, and every error is Transient."""

    def __init__(
        self, dial: Callable[[str, int], Stream], tls: ssl.SSLContext, before_write: Callable[[], None]
    ) -> None:
        self._dial, self._tls, self._before_write = dial, tls, before_write

    def members(self, endpoint: str) -> list[Member]:
        with self._call(endpoint, "cluster/member/list", {}) as response:
            return sorted(map(_member, response.json()["members"]), key=lambda member: member.member_id)

    def status(self, endpoint: str) -> Status:
        with self._call(endpoint, "maintenance/status", {}, STATUS_SECONDS) as response:
            expiry = ssl.cert_time_to_seconds(response.connection.sock.getpeercert()["notAfter"])
            status = response.json()
            own_id, errors = status["header"]["member_id"], " ".join(status.get("errors", []))
            return Status(
                member_id=_hex(own_id),
                leader_id=_hex(status["leader"]) if int(status.get("leader", 0)) else "",
                version=f"v{status['version']}",
                size=int(status.get("dbSize", 0)),
                revision=int(status["header"].get("revision", 0)),
                alarms=sorted(re.findall(rf"memberID:\s*{own_id}\s+alarm:\s*(\w+)", errors)),
                certificate_expires_at=datetime.fromtimestamp(expiry, UTC),
                size_in_use=int(status.get("dbSizeInUse", 0)),
            )

    def peers(self, endpoint: str) -> Peers:
        with self._call(endpoint, "/metrics", None, STATUS_SECONDS) as response:
            lines = re.findall(r"(?m)^etcd_(?:network_|server_is_leader ).*\n", response.data.decode())
        samples = [one for family in text_string_to_metric_families("".join(lines)) for one in family.samples]
        active = (one for one in samples if one.name == "etcd_network_active_peers")
        received = (one for one in samples if one.name == "etcd_network_peer_received_bytes_total")
        return Peers(
            is_leader=any(one.value for one in samples if one.name == "etcd_server_is_leader"),
            connected={one.labels["Remote"] for one in active if one.value > 0},
            received_bytes={one.labels["From"]: one.value for one in received},
        )

    def quota(self, endpoint: str) -> int | None:
        """Return the size at which the member refuses writes. Before etcd 3.6, only its metrics say."""
        with self._call(endpoint, "/metrics", None, STATUS_SECONDS) as response:
            found = re.search(rb"(?m)^etcd_server_quota_backend_bytes (\S+)", response.data)
            return int(float(found[1])) if found else None

    def space_alarms(self, endpoint: str) -> list[str]:
        """Return the IDs of the members that have raised NOSPACE. An alarm outlives its member."""
        with self._call(endpoint, "maintenance/alarm", {"action": "GET"}) as response:
            alarms = response.json().get("alarms", [])
            return sorted(_hex(one.get("memberID", "0")) for one in alarms if one.get("alarm") == NO_SPACE)

    def disarm(self, endpoint: str, member_id: str) -> None:
        alarm = {"action": "DEACTIVATE", "memberID": str(int(member_id, 16)), "alarm": NO_SPACE}
        self._write(endpoint, "maintenance/alarm", alarm)

    def compact(self, endpoint: str, revision: int, seconds: float) -> None:
        """Discard the history before a revision. etcd answers 400 if that has already been done."""
        self._before_write()
        with self._call(endpoint, "kv/compaction", {"revision": revision, "physical": True}, seconds, 400):
            pass

    def defragment(self, endpoint: str, seconds: float) -> None:
        self._before_write()
        with self._call(endpoint, "maintenance/defragment", {}, seconds):
            pass

    def put_and_delete(self, endpoint: str, key: str) -> None:
        encoded = base64.b64encode(key.encode()).decode()
        self._write(endpoint, "kv/put", {"key": encoded, "value": encoded})
        self._write(endpoint, "kv/deleterange", {"key": encoded})

    def add_learner(self, endpoint: str, peer_url: str) -> None:
        self._write(endpoint, "cluster/member/add", {"peerURLs": [peer_url], "isLearner": True})

    def promote(self, endpoint: str, member: Member) -> None:
        self._write(endpoint, "cluster/member/promote", {"ID": _decimal(member)})

    def remove(self, endpoint: str, member: Member) -> None:
        self._write(endpoint, "cluster/member/remove", {"ID": _decimal(member)})

    def move_leader(self, leaders_endpoint: str, successor: Member) -> None:
        self._write(leaders_endpoint, "maintenance/transfer-leadership", {"targetID": _decimal(successor)})

    def snapshot(self, endpoint: str) -> Iterator[bytes]:
        """Stream the member's database followed by its SHA-256, as `etcdctl snapshot save` writes them."""
        title = f"download of the etcd snapshot from {urlsplit(endpoint).hostname}"
        remedy = "Check that etcd member's disk and the connection to the control plane, then resume the run."
        return Transfer(title, remedy).read(self._snapshot_pieces(endpoint))

    def _snapshot_pieces(self, endpoint: str) -> Generator[bytes, None, None]:
        with self._call(endpoint, "maintenance/snapshot", {}) as response:
            response.auto_close = False
            for line in io.BufferedReader(response, 1 << 16):
                yield base64.b64decode(json.loads(line)["result"].get("blob", ""))

    def _write(self, endpoint: str, path: str, body: dict[str, Any]) -> None:
        self._before_write()
        with self._call(endpoint, path, body):
            pass

    @contextmanager
    def _call(
        self,
        endpoint: str,
        path: str,
        body: dict[str, Any] | None,
        seconds: float = REQUEST_SECONDS,
        tolerated: int = 200,
    ) -> Iterator[Any]:
        parts = urlsplit(endpoint)
        method, target = ("GET", path) if body is None else ("POST", f"/v3/{path}")
        host, port = parts.hostname or "", parts.port or CLIENT_PORT
        try:
            with https_pool(partial(self._dial, host, port), host, self._tls) as pool:
                response = pool.request(method, target, json=body, preload_content=False, timeout=seconds)
                with response:
                    if response.status not in (200, tolerated):
                        reason = _reason(response.read(2000).decode(errors="replace"))
                        raise Transient(
                            f"etcd at {host} rejected the request: {reason}.",
                            "Check the logs of the etcd members.",
                        )
                    yield response
        except (*HTTP_ERRORS, ValueError, KeyError) as error:
            raise Transient(
                f"etcd at {host} does not respond: {error}.",
                f"Check that etcd is running on that host and that port {port} is reachable.",
            ) from None


def _reason(body: str) -> str:
    match = re.search(r'"message":\s*"([^"]*)', body)
    return (match[1] if match else body.strip()).removeprefix("etcdserver: ")[:200]


def _hex(decimal: str) -> str:
    return f"{int(decimal):x}"


def _decimal(member: Member) -> str:
    return str(int(member.member_id, 16))


def _member(listed: dict[str, Any]) -> Member:
    return Member(
        member_id=_hex(listed["ID"]),
        name=listed.get("name", ""),  # a member that has never started has no name
        peer_urls=listed.get("peerURLs", []),
        client_urls=listed.get("clientURLs", []),
        is_learner=listed.get("isLearner", False),
    )
