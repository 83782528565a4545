"""The parameters of `configure`, and the edits of the inventory that they stand for."""

import copy
from typing import Annotated, Any, Literal

from django.core.exceptions import ValidationError
from pydantic import Field

from controlplane.errors import Refusal
from nodes import desired, validators
from nodes.models import Cluster, Mode, Node
from nodes.validators import parse_taint
from provisioning.steps.settings.metadata import is_named_in
from provisioning.workflows.base import hub_params
from provisioning.workflows.base.params import Params, Pool, Verify, checked_by, pool_for

Names = Annotated[
    list[Annotated[str, Field(pattern=r"^[A-Za-z0-9_./=:-]+$", max_length=400)]], Field(max_length=100)
]
FOR_CLUSTER = ("kubelet_args", "remove_kubelet_args", "kubelet_config")


class ConfigureParams(Params):
    labels: Annotated[dict[str, str], checked_by(validators.validate_labels)] = Field(
        {}, description="Labels to add or change. The node keeps its other labels."
    )
    remove_labels: Names = Field([], description="The keys of labels to remove, whoever has set them.")
    taints: Annotated[list[str], checked_by(validators.validate_taints)] = Field(
        [],
        description="Taints to add or change, each as `key=value:Effect`. The node keeps its other taints.",
    )
    remove_taints: Names = Field(
        [], description="The taints to remove, whoever has set them, each as `key` or `key:Effect`."
    )
    kubelet_args: Annotated[dict[str, str], checked_by(validators.validate_kubelet_arguments)] = Field(
        {}, description="Kubelet flags to add or change. Without nodes, they become the cluster's."
    )
    remove_kubelet_args: Names = Field([], description="The names of flags to remove from `kubelet_args`.")
    kubelet_config: dict[str, Any] = Field(
        {},
        description="Fields of a KubeletConfiguration to add or change, such as `maxPods: 50`. "
        "A value of null removes a field. Without nodes, they become the cluster's.",
    )
    mode: Literal["plain", "edge", "cloud"] | None = Field(None, description="The node's new mode.")
    pool: Pool = ""
    autonomy: hub_params.Autonomy = ""
    verify: Verify = True


def cluster_edits(params: ConfigureParams, cluster: Cluster) -> dict[str, Any]:
    for name in params.model_dump(exclude_defaults=True, exclude={*FOR_CLUSTER, "timeout", "verify"}):
        raise Refusal(
            f"`{name}` is a setting of single nodes, not of a cluster.",
            "Name the nodes, or choose them with a selector.",
            field=f"params.{name}",
        )
    return _validated(cluster, _kubelet_edits(params, cluster))


def node_edits(params: ConfigureParams, node: Node) -> dict[str, Any]:
    labels = {key: value for key, value in node.labels.items() if key not in params.remove_labels}
    replaced = [
        "{key}:{effect}".format(**parse_taint(one)) for one in params.taints if one not in node.taints
    ]
    taints = [one for one in node.taints if not is_named_in([*params.remove_taints, *replaced], one)]
    edits = _kubelet_edits(params, node) | _openyurt_edits(params, node)
    edits |= {"labels": labels | params.labels, "taints": [*dict.fromkeys([*taints, *params.taints])]}
    if own := set(params.remove_labels) & {*validators.OPENYURT_LABELS, validators.HUB_POD_LABEL}:
        cause = f"The label {min(own)} follows from the node's OpenYurt settings."
        raise Refusal(cause, "Change `mode` or `pool` instead.", field="params.remove_labels")
    return _validated(node, edits)


def _kubelet_edits(params: ConfigureParams, item: Node | Cluster) -> dict[str, Any]:
    kept = {
        name: value for name, value in item.kubelet_args.items() if name not in params.remove_kubelet_args
    }
    return {
        "kubelet_args": kept | params.kubelet_args,
        "kubelet_config": _patched(item.kubelet_config, params.kubelet_config),
    }


def _patched(old: Any, patch: Any) -> Any:
    """Apply a JSON merge patch (RFC 7396)."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    changed = old | {key: _patched(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in changed.items() if value is not None}


def _openyurt_edits(params: ConfigureParams, node: Node) -> dict[str, Any]:
    mode = params.mode or str(node.mode)
    if mode == Mode.PLAIN:
        for name in filter(params.model_dump().get, ("pool", "autonomy")):
            cause = f"{node} would be a plain node, so `{name}` does not apply."
            raise Refusal(
                cause, f"Set `mode` to edge or cloud, or leave out `{name}`.", field=f"params.{name}"
            )
        return {"mode": mode}
    is_new = mode != node.mode
    autonomy = "off" if is_new and mode == Mode.CLOUD and node.autonomy else node.autonomy
    pool = pool_for(node, mode) if is_new else node.pool
    return {"mode": mode, "pool": params.pool or pool, "autonomy": params.autonomy or autonomy}


def _validated(item: desired.Item, wanted: dict[str, Any]) -> dict[str, Any]:
    edits = {name: value for name, value in wanted.items() if getattr(item, name) != value}
    try:
        copy.copy(desired.edited(item, edits)).clean_fields(
            [one.name for one in item._meta.fields if one.name not in edits]
        )
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise Refusal(messages[0], f"Correct `{name}` and try again.", field=f"params.{name}") from None
    return edits
