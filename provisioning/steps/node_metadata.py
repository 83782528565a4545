"""Labels and taints on the Node, set through the API. Those that were not asked about are left alone."""

from collections.abc import Mapping, Sequence
from typing import Any

from nodes.validators import format_taint, parse_taint
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.steps.context import Context, Step
from provisioning.steps.objects import labels_of


def _slot(taint: Object) -> tuple[str, str]:
    return taint["key"], taint["effect"]


class NodeMetadata(Step):
    """A label of None is removed. All changes go in one request, as the node itself if `as_node`."""

    def __init__(
        self,
        name: str,
        title: str,
        labels: Mapping[str, str | None],
        taints: Sequence[str] = (),
        *,
        without_taints: Sequence[str] = (),
        as_node: bool = False,
    ) -> None:
        self.name, self.title, self.as_node = name, title, as_node
        self.labels, self.taints, self.without_taints = labels, taints, without_taints

    def find(self, ctx: Context) -> Object | None:
        return ctx.node_object()

    def _differences(self, node: Object) -> tuple[dict[str, str | None], list[str], list[str]]:
        present = [format_taint(taint) for taint in node["spec"].get("taints", [])]
        labels = {
            key: value for key, value in sorted(self.labels.items()) if labels_of(node).get(key) != value
        }
        added = [taint for taint in map(_normal, self.taints) if taint not in present]
        replaced = {_slot(parse_taint(taint)) for taint in added}
        removed = [t for t in present if t in self.without_taints or _slot(parse_taint(t)) in replaced]
        return labels, added, removed

    def check(self, ctx: Context) -> Verdict:
        labels, added, removed = self._differences(self.find(ctx) or {"metadata": {}, "spec": {}})
        lines = [
            f"-label {key}\n" if value is None else f"+label {key}={value}\n" for key, value in labels.items()
        ]
        lines += [f"-taint {taint}\n" for taint in removed] + [f"+taint {taint}\n" for taint in added]
        return Needed("".join(lines)) if lines else Done()

    def apply(self, ctx: Context) -> None:
        node = self.find(ctx)
        if node is None:
            raise Failure(
                f"The Node {ctx.node.kubernetes_name} has been deleted.", "Reset the host and join it again."
            )
        labels, added, removed = self._differences(node)
        ctx.remember(labels={key: labels_of(node).get(key) for key in labels}, added=added, removed=removed)
        changes: Object = {"metadata": {"labels": labels}}
        if added or removed:
            kept = [taint for taint in node["spec"].get("taints", []) if format_taint(taint) not in removed]
            changes["spec"] = {"taints": kept + [parse_taint(taint) for taint in added]}
        ctx.kube.patch(ctx.node_path, node, changes, as_node=ctx.node.kubernetes_name if self.as_node else "")

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [
            NodeMetadata(
                f"undo-{self.name}",
                "Put the node's labels and taints back",
                saved.get("labels", {}),
                saved.get("removed", []),
                without_taints=saved.get("added", []),
                as_node=self.as_node,
            )
        ]


def _normal(taint: str) -> str:
    return format_taint(parse_taint(taint))
