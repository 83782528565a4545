"""Which node of the inventory a file's host is. The evidence is `adopt`'s, so either can come first."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from nodes.models import Node
from nodes.validators import is_ip


@dataclass(frozen=True)
class Described:
    name: str
    kubernetes_name: str
    cluster: str
    address: str
    port: int
    via: str
    node_ip: str


class KnownNodes:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._by_route: dict[tuple[str, int, str], list[Node]] = defaultdict(list)
        self._by_own_ip: dict[str, list[Node]] = defaultdict(list)
        self._by_kubernetes_name: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            self._by_route[node.address, node.port, str(node.via or "")].append(node)
            self._by_kubernetes_name[node.kubernetes_name].append(node)
            for ip in _ips(node):
                self._by_own_ip[ip].append(node)

    def find(self, host: Described) -> Node | None:
        """Surer evidence first. A node of another cluster than the file's is found only by its route."""
        namesakes = [
            one for one in self._by_kubernetes_name.get(host.kubernetes_name, []) if _may_be(one, host)
        ]
        routed = self._by_route.get((host.address, host.port, host.via), [])
        at_its_ip = [
            one
            for ip in filter(None, (host.node_ip, host.address))
            for one in self._by_own_ip.get(ip, [])
            if _may_be(one, host) and (one in namesakes or (one.address == ip and _has_route_of(one, host)))
        ]
        candidates = [
            *(one for one in routed if one.name == host.name),
            *(one for one in namesakes if host.cluster and str(one.cluster) == host.cluster),
            *routed,
            *at_its_ip,
            *(one for one in namesakes if len(namesakes) == 1 and _was_only_adopted(one, host)),
        ]
        return next(iter(candidates), None)

    def find_by_name(self, host: Described) -> Node | None:
        """For a host without an address, which may be named as its cluster names it."""
        namesakes = [
            one for one in self._by_kubernetes_name.get(host.kubernetes_name, []) if _may_be(one, host)
        ]
        return self.find(host) or (namesakes[0] if len(namesakes) == 1 else None)


def _ips(node: Node) -> set[str]:
    return {node.address, *node.node_ip.split(","), *node.facts.get("addresses", [])} - {""}


def _may_be(node: Node, host: Described) -> bool:
    return not (host.cluster and node.cluster) or str(node.cluster) == host.cluster


def _has_route_of(node: Node, host: Described) -> bool:
    """Two sites may use the same addresses, and so may two machines behind one gateway."""
    return (str(node.via or ""), node.port) == (host.via, host.port)


def _was_only_adopted(node: Node, host: Described) -> bool:
    """Its address is the cluster's word, and the file's says nothing against that."""
    says_nothing = not is_ip(host.address) or bool(host.via) or host.port != node.port
    return node.is_member and not node.host_key and says_nothing and not host.node_ip
