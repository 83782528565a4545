"""Which nodes may be running on a machine. Its address is often the only sign."""

from collections import defaultdict

from nodes.hardware.models import Hardware
from nodes.models import JOINED, Node, NodeState


def is_live(node: Node) -> bool:
    """One that has a cluster and was never seen may well be in it."""
    is_presumed = node.cluster_id is not None and node.state == NodeState.UNKNOWN
    return node.state in JOINED or is_presumed or node.etcd_members.exists()


class Occupancy:
    """Reads the inventory once, however many machines it is asked about."""

    def __init__(self) -> None:
        self._by_address: dict[str, set[int]] = defaultdict(set)
        unplaced = Node.objects.filter(hardware=None)
        for pk, address, node_ip, seen in unplaced.values_list(
            "pk", "address", "node_ip", "facts__addresses"
        ):
            for one in (address, *node_ip.split(","), *(seen or ())):
                self._by_address[one].add(pk)

    def suspects(self, hardware: Hardware) -> list[Node]:
        ips = [one["ip"] for one in hardware.interfaces if one.get("ip")]
        ids = {pk for ip in ips for pk in self._by_address.get(ip, ())} | {hardware.node_id or 0}
        return list(Node.objects.filter(pk__in=ids).order_by("pk")) if any(ids) else []

    def node_on(self, hardware: Hardware) -> Node | None:
        """Behind another jump host, the same address may be another site's machine."""
        near = [node for node in self.suspects(hardware) if node.via_id == hardware.stack.via_id]
        return hardware.node or max(near, key=is_live, default=None)

    def danger(self, hardware: Hardware) -> str:
        """Why it must not be reinstalled or switched off unasked, if there is a reason."""
        if live := next(filter(is_live, self.suspects(hardware)), None):
            return f"{hardware} is, or has the address of, the live node {live}."
        if hardware.installed_at and not hardware.node_id:
            return f"{hardware} was installed, and its node was deleted here without a `deprovision`."
        return ""
