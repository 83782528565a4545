"""Every change to the inventory, and every secret that leaves it. Each is authorized and audited here."""

from typing import Any, TypeVar

from django.db import IntegrityError, transaction
from django.db.models import ProtectedError

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import auditable, record
from controlplane.errors import Conflict, Refusal
from controlplane.validation import validate
from nodes import kubeconfig, ssh_keys
from nodes.models import Cluster, Credential, Named, Node, SshEndpoint
from nodes.signals import about_to_change

Item = TypeVar("Item", bound=Named)


def create(model: type[Item], fields: dict[str, Any], *, actor: Actor) -> Item:
    return update(model(), fields, actor=actor)


def update(item: Item, fields: dict[str, Any], *, actor: Actor) -> Item:
    authorize(actor, Role.ADMIN)
    fields = _as_stored(item, fields)  # slow for a key with a passphrase, so outside the transaction
    with transaction.atomic():
        if item.pk:
            about_to_change.send(type(item), instance=item)
            item.refresh_from_db()
        if isinstance(item, Node):
            _keep_identity(item, fields)
        return write(item, fields, actor=actor)


@transaction.atomic
def delete(item: Named, *, actor: Actor) -> None:
    """Forget an item. Nothing is done to a host or a cluster."""
    authorize(actor, Role.ADMIN)
    about_to_change.send(type(item), instance=item)
    record(actor, f"{item._meta.model_name}.delete", item)
    try:
        item.delete()
    except ProtectedError as error:
        users = sorted(map(str, error.protected_objects))
        shown = ", ".join(users[:5]) + (f" and {len(users) - 5} more" if len(users) > 5 else "")
        raise Conflict(f"{item} is in use by {shown}.", "Change or delete those first.") from None


@transaction.atomic
def accept_host_key(endpoint: SshEndpoint, fingerprint: str, *, actor: Actor) -> None:
    """Trust the key that was refused. The caller names it, so that it is the key they checked."""
    authorize(actor, Role.ADMIN)
    endpoint.refresh_from_db()
    if not endpoint.offered_host_key:
        raise Conflict(f"{endpoint} has shown no new host key.", "Run `probe` to see its key.")
    if fingerprint.strip() != endpoint.offered_host_key_fingerprint:
        raise Refusal(
            f"{endpoint} showed another key: {endpoint.offered_host_key_fingerprint}.",
            "Compare it with `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on the host's console.",
            field="fingerprint",
        )
    fields = {"host_key": endpoint.offered_host_key, "offered_host_key": ""}
    write(endpoint, fields, actor=actor, verb="accept-host-key")


@transaction.atomic
def download_kubeconfig(cluster: Cluster, *, actor: Actor) -> str:
    authorize(actor, Role.ADMIN)
    text = kubeconfig.text_of(cluster)
    if text is None:
        raise Conflict(f"{cluster} has no kubeconfig yet.", "Run `create-cluster` or `adopt` first.")
    record(actor, "cluster.download-kubeconfig", cluster)
    return text


def write(item: Item, fields: dict[str, Any], *, actor: Actor, verb: str = "") -> Item:
    """Store and audit the fields that differ. The caller has a transaction and has been authorized."""
    is_new = item.pk is None
    changes = {name: value for name, value in fields.items() if is_new or getattr(item, name) != value}
    if not changes and not is_new:
        return item
    before = {} if is_new else {name: getattr(item, name) for name in changes}
    for name, value in changes.items():
        setattr(item, name, value)
    if isinstance(item, Node):
        _refuse_taken_kubernetes_name(item)
    validate(item)
    try:
        with transaction.atomic():
            item.save(update_fields=None if is_new else list(changes))
    except IntegrityError:
        raise Conflict(f"Someone else just took the name {item}.", "Choose another.", field="name") from None
    action = f"{item._meta.model_name}.{verb or ('create' if is_new else 'update')}"
    record(actor, action, item, before=auditable(item, before), after=auditable(item, changes))
    return item


def _as_stored(item: Named, given: dict[str, Any]) -> dict[str, Any]:
    fields = dict(given)
    if isinstance(item, Credential):
        passphrase = fields.pop("passphrase", "")
        if "private_key" in fields:
            text = fields["private_key"]
            keys = ssh_keys.read_private_key(text, passphrase) if text else ("", "")
            fields["private_key"], fields["public_key"] = keys
        if certificate := fields.get("certificate", item.certificate):
            public_key = fields.get("public_key", item.public_key)
            fields["certificate"] = ssh_keys.read_certificate(certificate, public_key)
    if fields.get("host_key"):
        fields["host_key"] = ssh_keys.read_host_key(fields["host_key"])
    if isinstance(item, SshEndpoint) and fields.get("host_key", item.host_key) != item.host_key:
        fields["offered_host_key"] = ""
    if isinstance(item, Node) and not fields.get("kubernetes_name", item.kubernetes_name):
        fields["kubernetes_name"] = fields.get("name", item.name).lower()
    return fields


def _refuse_taken_kubernetes_name(node: Node) -> None:
    namesakes = Node.objects.filter(cluster=node.cluster, kubernetes_name=node.kubernetes_name)
    if node.cluster and (other := namesakes.exclude(pk=node.pk).first()):
        raise Refusal(
            f"{other} is already {node.kubernetes_name} in {node.cluster}.",
            "Choose another Kubernetes name.",
            field="kubernetes_name",
        )


def _keep_identity(node: Node, fields: dict[str, Any]) -> None:
    """A joined node's record must go on naming its own Node, or a reset would aim at another."""
    if node.is_member:
        for name in ("cluster", "kubernetes_name", "role"):
            if fields.get(name, getattr(node, name)) != getattr(node, name):
                raise Conflict(f"{node} is a member of {node.cluster}.", "Reset it first.", field=name)
    moves = node.cluster_id and fields.get("cluster", node.cluster) != node.cluster
    if moves and node.etcd_members.filter(cluster=node.cluster_id).exists():
        cause = f"{node} holds an etcd member of {node.cluster}."
        raise Conflict(cause, "Run `etcd-remove` first.", field="cluster")
