"""Steps that record a machine, and the node that runs on it, in the inventory."""

from collections.abc import Sequence
from typing import Any

from controlplane.audit.events import auditable, record
from nodes import actions
from nodes.hardware.models import Hardware
from nodes.models import Cluster, Credential, Mode, Node, NodeState
from nodes.models.hosts import is_live
from nodes.named import unused_name
from provisioning.engine.changes import Change
from provisioning.engine.models import RunStep
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.observations import Readiness

MEMBERSHIP_STEPS = r"^(kubeadm-init|kubeadm-join|delete-node)(\.|$)"
UNSEEN: dict[str, Any] = {"state": NodeState.UNKNOWN, "facts": {}, "facts_at": None}
UNSEEN |= {"pending_updates": None, "reboot_required": None, "updates_at": None, "updates_error": ""}


def record_hardware(ctx: Context, verb: str, **fields: Any) -> None:
    """Update and audit the machine. `actions.write` would validate it, which a mirrored machine may fail."""
    hardware = ctx.hardware
    before = {name: getattr(hardware, name) for name in fields}
    with ctx.lease.fenced():
        Hardware.objects.filter(pk=hardware.pk).update(**fields)
        changes = {"before": auditable(hardware, before), "after": auditable(hardware, fields)}
        record(ctx.run.actor, f"hardware.{verb}", hardware, **changes)
    for name, value in fields.items():
        setattr(hardware, name, value)


def data_of(cluster: Cluster | None) -> dict[str, Any]:
    """Return the fields that say that a machine's disks hold a cluster's data."""
    return {"data_of": cluster.name, "data_of_cluster": cluster} if cluster else {}


def last_cluster_of(node: Node | None) -> Cluster | None:
    """Return the cluster that a node was last part of. That need not be the one it was installed for."""
    if node is None or node.is_member:
        return node.cluster if node else None
    steps = RunStep.objects.filter(node=node, changed=True, run__plan=False, name__regex=MEMBERSHIP_STEPS)
    last = steps.select_related("run__cluster").order_by("id").last()
    return last.run.cluster if last else None


def node_on(ctx: Context) -> Node | None:
    return ctx.hardware.node or ctx.run.node


def kubernetes_name(ctx: Context) -> str:
    return node.kubernetes_name if (node := node_on(ctx)) else ctx.hardware.hostname


def credential_named(name: str) -> Credential:
    credential = Credential.objects.filter(name=name).first()
    if credential is None or not credential.public_key:
        raise Failure(
            f"There is no credential named {name} that has an SSH key.",
            "Add the credential again, or start a new run with another credential.",
        )
    return credential


class AddNode(Step):
    name = "enter-node"
    title = "Add the machine to the inventory as a node"

    def __init__(self, credential: str) -> None:
        self.credential = credential

    def check(self, ctx: Context) -> Verdict:
        if "made" in ctx.outputs(self):
            return Done()
        if node := node_on(ctx):
            says = "Clear the stored facts of the node {target}, and set its credential to {new}."
            return Needed([Change("reuse-node", node.name, new=str(self.credential), says=says)])
        address = ctx.hardware.boot_interface["ip"]
        says = "Add a node at {target}, with the credential {new}."
        return Needed([Change("add-node", address, new=str(self.credential), says=says)])

    def apply(self, ctx: Context) -> None:
        hardware, known = ctx.hardware, node_on(ctx)
        node = known or Node()
        fields: dict[str, Any] = {"cluster": None, "mode": Mode.PLAIN}
        fields["credential"] = credential_named(self.credential)
        if hardware.made_node or not known:  # other nodes keep the address and jump host that a user set
            fields |= {"address": hardware.boot_interface["ip"], "via": hardware.stack.via}
        if not known:
            name = unused_name(Node, hardware.name, hardware.stack.name)
            fields |= {"name": name, "kubernetes_name": hardware.hostname}
        with ctx.lease.fenced():
            actions.write(node, fields, actor=ctx.run.actor)
            Node.objects.filter(pk=node.pk).update(**UNSEEN)
            Readiness().store(node.pk)
            ctx.attach_node(node)
            record_hardware(ctx, "link-node", node=node, made_node=hardware.made_node or not known)
            ctx.save(made=not known, host_key=node.host_key)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step] | None:
        return [RemoveNode()] if saved.get("made") else None


class RemoveNode(Step):
    name = "forget-node"
    title = "Remove or unlink the machine's node in the inventory"
    irreversible = point_of_no_return = True

    def check(self, ctx: Context) -> Verdict:
        hardware = ctx.hardware
        if hardware.node is None:
            return Done()
        if ctx.run.rollback_of_id and is_live(hardware.node):
            raise Failure(
                f"{hardware.node} has become a live node since the run that is being rolled back.",
                "Run `deprovision` instead.",
            )
        if hardware.made_node:
            says = "Delete the node {target}, which `provision` added."
            return Needed([Change("forget-node", hardware.node.name, says=says, destructive=True)])
        says = "Unlink the machine from the node {target}, which stays in the inventory."
        return Needed([Change("unlink-node", hardware.node.name, says=says)])

    def apply(self, ctx: Context) -> None:
        node, was_added = ctx.hardware.node, ctx.hardware.made_node
        assert node
        with ctx.lease.fenced():
            used_by = data_of(last_cluster_of(node))
            record_hardware(ctx, "unlink-node", node=None, made_node=False, installed_at=None, **used_by)
            if was_added:
                record(ctx.run.actor, "node.delete", node)
                Node.objects.filter(pk=node.pk).delete()
