"""The parameters with which `convert` and `join` configure a node's YurtHub."""

from typing import Annotated, Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes import validators
from nodes.models import Cluster, HubClients, HubForm, HubIdentity, Mode, Node
from provisioning.state.hub_setup import HubSetup, usual_form
from provisioning.workflows.base.params import P, Params, checked_by, pool_for

FORM_GROUP = ("hub_form", "hub_identity", "hub_clients")
NAMES = ("pool", *FORM_GROUP, "autonomy")

Form = Annotated[
    Literal["service", "static-pod", "pod"] | None,
    Field(
        title="YurtHub form",
        description=(
            "How YurtHub runs: as a systemd service, a static pod, or a pod of a DaemonSet. The default "
            "is `pod` if the node already uses it. Otherwise it is `service` from YurtHub v1.7, "
            "and `static-pod` before."
        ),
    ),
]
Identity = Annotated[
    Literal["certificate", "token"] | None,
    Field(
        title="YurtHub identity",
        description=(
            "How YurtHub authenticates: `certificate` uses the kubelet's certificate, and `token` "
            "requests a separate one with a bootstrap token. "
            "The default is the node's current setting, or otherwise `certificate`."
        ),
    ),
]
Clients = Annotated[
    Literal["all", "workloads"] | None,
    Field(
        title="YurtHub clients",
        description=(
            "Which clients connect through YurtHub: `all` includes the kubelet, and `workloads` leaves "
            "the kubelet unchanged. The default is the node's current setting, or otherwise `all`."
        ),
    ),
]
Autonomy = Annotated[
    str,
    checked_by(validators.validate_autonomy),
    Field(
        description=(
            "How long an edge node's pods are protected from eviction while the node is offline: `off`, "
            "`forever`, or a duration such as `1h30m`. The default is the node's current setting."
        )
    ),
]


def setup_of(params: Params, node_ip: str = "") -> HubSetup:
    """Return the YurtHub settings in these parameters.

    A run that an earlier release stored has no YurtHub parameters, and gets the defaults.
    """
    given = params.model_dump(include={"mode", *NAMES})
    return HubSetup(
        node_ip=node_ip, **{name.removeprefix("hub_"): value for name, value in given.items() if value}
    )


def desired(setup: HubSetup) -> dict[str, str]:
    """Return the YurtHub settings as fields of the inventory's node."""
    return {name: str(getattr(setup, name.removeprefix("hub_"))) for name in ("mode", *NAMES)}


def completed(params: P, node: Node, cluster: Cluster | None, *, control_plane: bool) -> P:
    """Fill in the node's YurtHub defaults, or raise a Refusal if the combination cannot work."""
    assert cluster
    given = params.model_dump()
    if given["mode"] == Mode.PLAIN:
        for name in filter(given.get, NAMES):
            lacks = "is in no NodePool" if name == "pool" else "has no YurtHub"
            raise Refusal(
                f"A plain node {lacks}, so `{name}` does not apply.",
                f"Set `mode` to edge or cloud, or leave out `{name}`.",
                field=f"params.{name}",
            )
        return params
    if control_plane and given["mode"] == Mode.EDGE:
        raise Refusal(
            "A control-plane node cannot be an edge node.", "Set `mode` to cloud.", field="params.mode"
        )
    is_pod_now = node.hub_form == HubForm.POD
    form = given["hub_form"] or (HubForm.POD if is_pod_now else usual_form(cluster.yurthub_version))
    # The pod form forces `workloads`, so that value is not carried over to another form.
    current_clients = "" if is_pod_now else node.hub_clients
    clients = HubClients.WORKLOADS if form == HubForm.POD else current_clients
    defaults = {
        "pool": pool_for(node, given["mode"]),
        "hub_form": form,
        "hub_identity": node.hub_identity or HubIdentity.CERTIFICATE,
        "hub_clients": clients or HubClients.ALL,
        "autonomy": "off" if node.autonomy and given["mode"] == Mode.CLOUD else node.autonomy,
    }
    params = params.model_copy(update={name: given[name] or str(value) for name, value in defaults.items()})
    for name, cause, remedy in setup_of(params).problems(cluster, node.facts.get("kubelet", "")):
        raise Refusal(cause, remedy, field=f"params.{name}")
    return params
