"""What `prune` removes, and when it refuses."""

from collections import defaultdict
from collections.abc import Iterator

from controlplane.errors import Refusal, some_of
from nodes.hardware.models import Hardware
from nodes.imports.parsed_file import ParsedFile
from nodes.models import JOINED, Cluster, Node
from provisioning.fleet import ownership
from provisioning.fleet.scope import Removal, Stage
from provisioning.fleet.stages import in_batches
from provisioning.workflows.base.on_members import is_vital

LARGEST_SHARE = 0.25


class Pruning:
    def __init__(self, parsed: ParsedFile, owner: str, surplus: list[Hardware]) -> None:
        self.owner, self.surplus = owner, surplus
        self.items = list(ownership.unlisted(parsed, owner))
        listed = {item for _, item in self.items}
        self.items += [("nodes", one.node) for one in surplus if one.node and one.node not in listed]
        self.nodes: list[Node] = [item for part, item in self.items if part == "nodes"]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(item.name for _, item in self.items), *map(str, self.surplus)]))

    @property
    def removals(self) -> list[Removal]:
        return [Removal(part=part, id=item.pk, name=item.name) for part, item in self.items]

    def require_safe(self, max_removals: int | None) -> None:
        for _, item in self.items:
            is_cluster = isinstance(item, Cluster) and item.endpoint
            if is_cluster or (isinstance(item, Node) and is_vital(item) and is_in_service(item)):
                what = "a cluster" if is_cluster else "a control-plane node or an etcd host"
                raise Refusal(
                    f"{item} is no longer in the file, but `prune` never removes {what}.",
                    f"Put {item} back into the file, or remove it yourself first.",
                    field="prune",
                )
        count, owned = len(self.nodes), Node.objects.filter(managed_by=self.owner).count()
        limit = max(int(owned * LARGEST_SHARE), min(owned - 1, 1)) if max_removals is None else max_removals
        if count > limit:
            raise Refusal(
                f"`prune` would remove {count} of the file's {owned} nodes: "
                f"{some_of([*map(str, self.nodes)], 10)}.",
                f"Check that the file is complete. If that is what you want, set `max_removals` "
                f"(`--max-removals`) to {count}.",
                field="prune",
            )

    def stages(self) -> Iterator[Stage]:
        machines = {
            one.name: one
            for one in (*self.surplus, *Hardware.objects.filter(node__in=self.nodes, made_node=True))
        }
        released = {one.node_id for one in machines.values()}
        by_cluster: dict[tuple[str, str], list[str]] = defaultdict(list)
        for node in (node for node in self.nodes if node.pk not in released and is_in_service(node)):
            by_cluster["reset", str(node.cluster)].append(node.name)
        for machine in (one for one in machines.values() if one.claimed):
            by_cluster["deprovision", str((machine.node and machine.node.cluster) or "")].append(machine.name)
        for (workflow, cluster), all_names in by_cluster.items():
            for names in in_batches(all_names):
                yield Stage(
                    title=f"{workflow.capitalize()} {some_of(names, 3)}",
                    workflow=workflow,
                    cluster=cluster,
                    nodes=names if workflow == "reset" else [],
                    hardware=[] if workflow == "reset" else names,
                    parallelism=1,
                    destructive=True,
                )


def is_in_service(node: Node) -> bool:
    return node.cluster_id is not None and (node.state in JOINED or node.etcd_members.exists())
