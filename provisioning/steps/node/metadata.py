"""Setting labels, annotations and taints on a Node. Those that the request does not name are left alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from nodes.validators import format_taint, parse_taint
from provisioning.engine.changes import Change
from provisioning.engine.step import Verdict, needs
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state.objects import annotations_of, labels_of
from provisioning.steps.base.changes import set_metadata
from provisioning.steps.base.context import Context, Step
from provisioning.steps.node import drain


def _slot(taint: Object) -> tuple[str, str]:
    return taint["key"], taint["effect"]


ADD_TAINT = "add-taint"
NO_NODE: Object = {"metadata": {}, "spec": {}}


def deleted(ctx: Context) -> NoReturn:
    raise Failure(
        f"The Node {ctx.node.kubernetes_name} has been deleted.", f"Run `reset` on {ctx.node}, then `join`."
    )


class NodeMetadata(Step):
    """Sets a Node's labels, annotations and taints in one request.

    A value of None removes the key. With `as_node`, the request impersonates the node.
    """

    def __init__(
        self,
        name: str,
        title: str,
        labels: Mapping[str, str | None],
        taints: Sequence[str] = (),
        *,
        without_taints: Sequence[str] = (),
        as_node: bool = False,
        annotations: Mapping[str, str | None] | None = None,
    ) -> None:
        self.annotations = annotations or {}
        self.name, self.title, self.as_node = name, title, as_node
        self.labels, self.taints, self.without_taints = labels, taints, without_taints

    def find(self, ctx: Context) -> Object | None:
        return ctx.node_object()

    def wanted_labels(self, ctx: Context, node: Object | None) -> Mapping[str, str | None]:
        return self.labels

    def unwanted_taints(self, ctx: Context, present: Sequence[str]) -> Sequence[str]:
        return self.without_taints

    def _differences(
        self, ctx: Context, found: Object | None
    ) -> tuple[dict[str, str | None], list[str], list[str]]:
        node, wanted = found or NO_NODE, self.wanted_labels(ctx, found)
        present = [format_taint(taint) for taint in node["spec"].get("taints", [])]
        labels = {key: value for key, value in sorted(wanted.items()) if labels_of(node).get(key) != value}
        added = [taint for taint in map(_normal, self.taints) if taint not in present]
        replaced = {_slot(parse_taint(taint)) for taint in added}
        unwanted = self.unwanted_taints(ctx, present)
        removed = [t for t in present if t in unwanted or _slot(parse_taint(t)) in replaced]
        return labels, added, removed

    def _annotations(self, node: Object) -> dict[str, str | None]:
        return {
            key: value for key, value in self.annotations.items() if annotations_of(node).get(key) != value
        }

    def check(self, ctx: Context) -> Verdict:
        found = self.find(ctx)
        node = found or NO_NODE
        labels, added, removed = self._differences(ctx, found)
        changes = [set_metadata("label", key, new, labels_of(node).get(key)) for key, new in labels.items()]
        changes += [
            set_metadata("annotation", key, new, annotations_of(node).get(key))
            for key, new in self._annotations(node).items()
        ]
        changes += [Change("remove-taint", taint, says="-taint {target}") for taint in removed]
        changes += [Change(ADD_TAINT, taint, says="+taint {target}") for taint in added]
        return needs([*changes, *drain.evictions_by(ctx, found, map(parse_taint, added))])

    def apply(self, ctx: Context) -> None:
        node = self.find(ctx) or deleted(ctx)
        (labels, added, removed), annotations = self._differences(ctx, node), self._annotations(node)
        ctx.remember(
            labels={key: labels_of(node).get(key) for key in labels},
            annotations={key: annotations_of(node).get(key) for key in annotations},
            added=added,
            removed=removed,
        )
        changes: Object = {"metadata": {"labels": labels, "annotations": annotations}}
        if added or removed:
            kept = [taint for taint in node["spec"].get("taints", []) if format_taint(taint) not in removed]
            changes["spec"] = {"taints": kept + [parse_taint(taint) for taint in added]}
        ctx.kube.patch(ctx.node_path, node, changes, as_node=ctx.node.kubernetes_name if self.as_node else "")

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [
            NodeMetadata(
                f"undo-{self.name}",
                "Restore the node's labels and taints",
                saved.get("labels", {}),
                saved.get("removed", []),
                without_taints=saved.get("added", []),
                as_node=self.as_node,
                annotations=saved.get("annotations"),
            )
        ]


def _normal(taint: str) -> str:
    return format_taint(parse_taint(taint))
