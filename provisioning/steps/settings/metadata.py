"""Bringing a Node's labels and taints to the inventory's. Only those that Nodeyard has set are removed."""

from collections.abc import Mapping, Sequence

from nodes.validators import format_taint, parse_taint
from provisioning.drift import applied
from provisioning.engine.changes import Change
from provisioning.engine.step import Verdict, needs
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.kubelets.base import Contents
from provisioning.state.objects import labels_of
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files
from provisioning.steps.node.metadata import NodeMetadata


def is_named_in(names: Sequence[str], taint: str) -> bool:
    """A name is a taint's key, with or without its value and its effect."""
    parts = parse_taint(taint)
    return bool({parts["key"], f"{parts['key']}:{parts['effect']}", format_taint(parts)} & set(names))


class DesiredMetadata(NodeMetadata):
    """The labels in `remove_labels` and the taints in `remove_taints` are removed whoever has set them."""

    def __init__(
        self,
        labels: Mapping[str, str],
        taints: Sequence[str],
        *,
        remove_labels: Sequence[str] = (),
        remove_taints: Sequence[str] = (),
    ) -> None:
        super().__init__("labels-and-taints", "Set the node's labels and taints", labels, taints)
        self.remove_labels, self.remove_taints = remove_labels, remove_taints

    def wanted_labels(self, ctx: Context, node: Object | None) -> Mapping[str, str | None]:
        found = labels_of(node) if node else {}
        ours = [key for key, value in applied.of(ctx.node).labels.items() if found.get(key) == value]
        return {**dict.fromkeys([*ours, *self.remove_labels]), **self.labels}

    def unwanted_taints(self, ctx: Context, present: Sequence[str]) -> Sequence[str]:
        ours, wanted = applied.of(ctx.node).taints, [format_taint(parse_taint(one)) for one in self.taints]
        return [
            one
            for one in present
            if one not in wanted and (one in ours or is_named_in(self.remove_taints, one))
        ]


class ForgetAtRegistration(Files):
    """Takes what is no longer desired out of the settings with which the kubelet registers.

    It would otherwise come back if the Node is deleted, and with k3s at every restart.
    """

    name = "registration"

    def __init__(self) -> None:
        title = "Update the labels and taints that the kubelet registers with"
        super().__init__(self.name, title, self._files, self._keep_times)

    def _keep_times(self, ctx: Context) -> Script:
        """The times of k3s's files show which settings it runs with, and this edit changes none of those."""
        file, folder = (
            script("backdate", path=path, seconds=str(ctx.facts.changed_at.get(path, "")))
            for path in (paths.K3S_JOIN_CONFIG, paths.K3S_DROP_INS)
        )
        return file + folder

    def _stale(self, ctx: Context) -> dict[str, list[str]]:
        own, ours = membership.kubelet_of(ctx.facts).own_flags(), applied.of(ctx.node)
        labels = (one.partition("=") for one in own.get("node-labels", "").split(",") if one)
        taints = (one for one in own.get("register-with-taints", "").split(",") if one)
        wanted = applied.taints_of(ctx.node)
        return {
            "node-labels": [
                f"{key}={value}"
                for key, _, value in labels
                if key in ours.labels and ctx.node.labels.get(key) != value
            ],
            "register-with-taints": [
                one
                for one in taints
                if (taint := format_taint(parse_taint(one))) in ours.taints and taint not in wanted
            ],
        }

    def _files(self, ctx: Context) -> Contents:
        kubelet = membership.kubelet_of(ctx.facts)
        edits = {
            flag: ",".join(one for one in kubelet.own_flags()[flag].split(",") if one not in stale) or None
            for flag, stale in self._stale(ctx).items()
            if stale
        }
        return kubelet.with_flags(edits) if edits else {}

    def check(self, ctx: Context) -> Verdict:
        says = "Remove {old} from the kubelet's --{target}. The kubelet is not restarted."
        return needs(
            Change("unregister", flag, one, says=says)
            for flag, stale in self._stale(ctx).items()
            for one in stale
        )
