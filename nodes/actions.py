"""Every change to the inventory goes through these functions, which authorize and audit it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from django.db import IntegrityError, transaction
from django.db.models import ProtectedError

from controlplane.accounts.actor import Actor, authorize, authorize_anywhere
from controlplane.accounts.models import Role, User
from controlplane.audit.events import auditable, event, record
from controlplane.audit.models import AuditEvent
from controlplane.errors import Conflict, Forbidden, Refusal, some_of
from controlplane.validation import validate
from controlplane.write_lock import begin_change
from nodes import credential_limits, desired, ssh_keys, validators
from nodes.add_ons import AddOn
from nodes.models import Cluster, Credential, Named, Node, Script, Secret, SshEndpoint
from nodes.models.clusters import VERSION_FIELDS
from nodes.models.hosts import is_live
from nodes.models.scripts import MAX_SCRIPTS, as_typed
from nodes.signals import about_to_change

Item = TypeVar("Item", bound=Named)
ROUTE = ("address", "port", "via", "credential")


def create(model: type[Item], fields: dict[str, Any], *, actor: Actor) -> Item:
    return update(model(), fields, actor=actor)


def update(item: Item, fields: dict[str, Any], *, actor: Actor) -> Item:
    _authorize_change(item, fields, actor)
    fields = _with_parsed_private_key(fields)  # decrypting a key is slow, so do it outside the transaction
    with transaction.atomic():
        begin_change(item, fields)
        _authorize_change(item, fields, actor)  # again, since the item may have changed meanwhile
        if item.pk:
            about_to_change.send(type(item), items=[item])
        fields = _normalized(item, fields)
        clusters = fields.pop("clusters", None)
        if isinstance(item, Node):
            _refuse_identity_change(item, fields)
        if isinstance(item, Secret) and item.pk and _differs(item, fields, ("name", "cluster")):
            _refuse_if_used(item)
        if isinstance(item, Script) and _differs(item, fields, ["cluster"]):
            require_room_for_scripts(fields.get("cluster"), 1)
        if isinstance(item, Credential):
            credential_limits.require_networks_for_first_password(item, fields)
        is_rerouted = _differs(item, fields, (*ROUTE, "cluster"))
        write(item, fields, actor=actor)
        if isinstance(item, Node):
            authorize(actor, Role.ADMIN, item)  # the actor must be an admin of the new cluster too
        if isinstance(item, SshEndpoint) and is_rerouted:
            credential_limits.require(item.credential, item.address, getattr(item, "cluster_id", None))
        if isinstance(item, Credential) and clusters is not None:
            limit_to_clusters(item, clusters, actor=actor)
        return item


def create_nodes(requests: Sequence[tuple[dict[str, Any], Actor]]) -> None:
    """Like `create` for many nodes that are in no cluster, each with its own fields and system actor.

    The caller must hold the write lock, and have checked that the names are free.
    """
    nodes, changes = [Node() for _ in requests], []
    for node, (fields, actor) in zip(nodes, requests, strict=True):
        assert actor.is_system
        changes.append((actor, node, _assign(node, _normalized(node, fields))[1]))
        validate(node, with_queries=False)
        credential_limits.require_address(node.credential, node.address)
    Node.objects.bulk_create(nodes)
    AuditEvent.objects.bulk_create(
        _change_event(actor, "create", node, {}, after) for actor, node, after in changes
    )


def update_nodes(edits: Mapping[Node, dict[str, Any]], *, actor: Actor) -> None:
    """Like `update` for many nodes at once, whose new values an import's plan has validated.

    The caller must authorize a global admin, and hold the write lock and the nodes' rows.
    """
    about_to_change.send(Node, items=list(edits))
    events, names = [], {"unchecked_edits"}
    for node, given in edits.items():
        fields = _normalized(node, given)
        _refuse_identity_change(node, fields)
        before, changes = _assign(node, fields)
        node.unchecked_edits = desired.unchecked_after(node, changes)
        events.append(_change_event(actor, "update", node, before, changes))
        names.update(changes)
    # Every row exists, so this only updates. `bulk_update` takes several times as long.
    Node.objects.bulk_create(edits, update_conflicts=True, unique_fields=["id"], update_fields=sorted(names))
    AuditEvent.objects.bulk_create(events)


def _differs(item: Named, fields: dict[str, Any], names: Iterable[str]) -> bool:
    return not item.pk or any(name in fields and fields[name] != getattr(item, name) for name in names)


def _authorize_change(item: Named, fields: dict[str, Any], actor: Actor) -> None:
    """Require a global admin, or an admin of the cluster that the change concerns.

    A cluster admin may edit the cluster's settings except `requires_approval`, and may edit its nodes using
    only credentials that are limited to that admin's clusters.
    """
    if isinstance(item, Cluster) and not _differs(item, fields, ["requires_approval"]):
        authorize(actor, Role.ADMIN, item)
    elif isinstance(item, Script | Secret):
        authorize(actor, Role.ADMIN, *(one for one in (item, fields.get("cluster")) if one and one.pk))
    elif isinstance(item, Node) and actor.user and not actor.user.has_role(Role.ADMIN):
        authorize_anywhere(actor, Role.ADMIN)
        if concerned := [one for one in (item, fields.get("cluster")) if one and one.pk]:
            authorize(actor, Role.ADMIN, *concerned)
        if _differs(item, fields, ROUTE):
            route = {name: fields.get(name, getattr(item, name, None)) for name in ("credential", "via")}
            _require_limited_to_own_cluster(route["credential"], "credential", actor.user)
            _require_limited_to_own_cluster(route["via"] and route["via"].credential, "via", actor.user)
    else:
        authorize(actor, Role.ADMIN)


def _require_limited_to_own_cluster(credential: Credential | None, field: str, user: User) -> None:
    if credential and not credential.clusters.filter(pk__in=user.clusters_with(Role.ADMIN)).exists():
        cause = f"Only a global admin can use credential {credential} for a new address, port or jump host."
        raise Forbidden(cause, "Use a credential that is limited to your cluster.", field=field)


def limit_to_clusters(credential: Credential, clusters: Iterable[Cluster], *, actor: Actor) -> None:
    """Set the clusters that may use a credential. The caller must authorize and open a transaction."""
    before, after = (sorted({one.name for one in each}) for each in (credential.clusters.all(), clusters))
    if before != after:
        credential.clusters.set(clusters)
        record(actor, "credential.limit", credential, before={"clusters": before}, after={"clusters": after})


@transaction.atomic
def delete(item: Named, *, actor: Actor) -> None:
    """Delete an item from the inventory, without changing any host or cluster."""
    begin_change(item)
    authorize(actor, Role.ADMIN, *_if_per_cluster(item))
    about_to_change.send(type(item), items=[item])
    if isinstance(item, Secret):
        _refuse_if_used(item)
    record(actor, f"{item._meta.model_name}.delete", item)
    try:
        item.delete()
    except ProtectedError as error:
        shown = some_of(sorted(map(str, error.protected_objects)), 5)
        raise Conflict(
            f"{item} is in use by {shown}.", "Edit or delete the items that use it first."
        ) from None


def _refuse_if_used(secret: Secret) -> None:
    for add_on in map(AddOn.model_validate, secret.cluster.add_ons):
        if secret.name in add_on.secret_names:
            cause = f"The add-on {add_on} of {secret.cluster} uses the secret {secret}."
            raise Conflict(cause, "Edit the cluster's add-ons first.")
    for script in secret.cluster.scripts.all():
        if secret.name in script.secrets.values():
            raise Conflict(f"The script {script} uses the secret {secret}.", "Edit that script first.")


def require_room_for_scripts(cluster: Cluster | None, added: int) -> None:
    if cluster and added + (cluster.scripts.count() if cluster.pk else 0) > MAX_SCRIPTS:
        cause = f"{cluster} would have more than {MAX_SCRIPTS} scripts."
        raise Refusal(cause, "Delete or combine some of its scripts.", field="cluster")


@transaction.atomic
def accept_host_key(endpoint: SshEndpoint, fingerprint: str, *, actor: Actor) -> None:
    """Pin the key that the host last offered. The fingerprint shows that the user checked this key."""
    begin_change(endpoint)
    authorize(actor, Role.ADMIN, *_if_per_cluster(endpoint))
    if not endpoint.offered_host_key:
        raise Conflict(
            f"{endpoint} has not offered a new host key.",
            "Run `probe` to connect to the host and read its key.",
        )
    if endpoint.offered_host_key_fingerprint not in ssh_keys.read_fingerprints(fingerprint):
        raise Refusal(
            f"The fingerprint does not match the key that {endpoint} offered, "
            f"{endpoint.offered_host_key_fingerprint}.",
            "Compare it with the output of `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on "
            "the host's console.",
            field="fingerprint",
        )
    fields = {"host_key": endpoint.offered_host_key, "offered_host_key": ""}
    write(endpoint, fields, actor=actor, verb="accept-host-key")


def write(item: Item, fields: dict[str, Any], *, actor: Actor, verb: str = "") -> Item:
    """Save and audit the fields that differ. The caller must authorize and open a transaction."""
    is_new = item.pk is None
    before, changes = _assign(item, fields)
    if not changes and not is_new:
        return item
    if isinstance(item, Node):
        _refuse_taken_kubernetes_name(item)
    validate(item)
    if isinstance(item, Node) and changes.keys() & set(ROUTE) and not _may_allow_hosts(actor, verb):
        credential_limits.require_allowed_for_password(item)
    try:
        with transaction.atomic():
            item.save(update_fields=None if is_new else list(changes))
    except IntegrityError:
        raise Conflict(
            f"Another request has just taken the name {item}.", "Choose another name.", field="name"
        ) from None
    _change_event(actor, verb or ("create" if is_new else "update"), item, before, changes).save()
    if not is_new:
        desired.note_edits(item, changes)
    return item


def _assign(item: Named, fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Set the fields that differ, without saving. Return their old values and their new values."""
    is_new = item.pk is None
    changes = {name: value for name, value in fields.items() if is_new or getattr(item, name) != value}
    if isinstance(item, Node) and changes.get("cluster"):
        item.require_not_retired()
    before = {} if is_new else {name: getattr(item, name) for name in changes}
    for name, value in changes.items():
        setattr(item, name, value)
    return before, changes


def _change_event(
    actor: Actor, verb: str, item: Named, before: dict[str, Any], after: dict[str, Any]
) -> AuditEvent:
    action = f"{item._meta.model_name}.{verb}"
    return event(actor, action, item, before=auditable(item, before), after=auditable(item, after))


def _may_allow_hosts(actor: Actor, verb: str) -> bool:
    """Return whether the actor may send a credential's password to a new host.

    Global admins may, and so may triggers and stacks, which only global admins configure. `adopt` is not
    trusted by itself, because a Node object can claim any address.
    """
    if actor.is_system and verb != "adopt":
        return True
    user = actor.user or User.objects.filter(username=actor.name).first()  # a run stores only the user name
    return bool(user and user.has_role(Role.ADMIN))


def _if_per_cluster(item: Named) -> list[Named]:
    return [item] if isinstance(item, Node | Script | Secret) else []


def _with_parsed_private_key(given: dict[str, Any]) -> dict[str, Any]:
    fields = dict(given)
    passphrase = fields.pop("passphrase", "")
    if "private_key" in fields:
        text = fields["private_key"]
        keys = ssh_keys.read_private_key(text, passphrase) if text else ("", "")
        fields["private_key"], fields["public_key"] = keys
    return fields


def _normalized(item: Named, given: dict[str, Any]) -> dict[str, Any]:
    fields = dict(given)
    if isinstance(item, Credential) and (certificate := fields.get("certificate", item.certificate)):
        public_key = fields.get("public_key", item.public_key)
        fields["certificate"] = ssh_keys.read_certificate(certificate, public_key)
    if isinstance(item, Credential) and _ends_rotation(item, fields):
        fields |= {"retiring_public_key": "", "second_private_key": ""}
    if isinstance(item, Script):
        fields |= {name: as_typed(fields[name]) for name in ("text", "check_text") if name in fields}
    if isinstance(item, Cluster) and fields.keys() & set(item.undecided_schedules):
        fields["undecided_schedules"] = [name for name in item.undecided_schedules if name not in fields]
    if fields.get("host_key"):
        fields["host_key"] = ssh_keys.read_host_key(fields["host_key"])
    if isinstance(item, SshEndpoint) and fields.get("host_key", item.host_key) != item.host_key:
        fields["offered_host_key"] = ""
    if isinstance(item, Node) and _uses_default_kubernetes_name(item, fields):
        fields["kubernetes_name"] = validators.default_kubernetes_name(fields.get("name", item.name))
    if isinstance(item, Cluster):
        fields |= {name: validators.with_v(fields[name]) for name in VERSION_FIELDS if name in fields}
    return fields


def _ends_rotation(credential: Credential, fields: dict[str, Any]) -> bool:
    """Storing another key ends a rotation, unless some hosts already have only the rotation's new key."""
    if not (credential.retiring_public_key and _differs(credential, fields, ["public_key"])):
        return False
    if credential.has_switched:
        raise Conflict(
            f"The key of {credential} is being rotated, and some hosts accept only the new key.",
            "Finish the rotation with `rotate-ssh-key`, or give the hosts another credential.",
            field="private_key",
        )
    return True


def _uses_default_kubernetes_name(node: Node, fields: dict[str, Any]) -> bool:
    """Return whether to derive the Kubernetes name from the node's name.

    A derived name follows a rename, unless the node may already be in a cluster under the old name.
    """
    if "kubernetes_name" in fields or not node.kubernetes_name:
        return not fields.get("kubernetes_name")
    is_default = node.kubernetes_name == validators.default_kubernetes_name(node.name)
    return is_default and _differs(node, fields, ["name"]) and not is_live(node)


def _refuse_taken_kubernetes_name(node: Node) -> None:
    same_name = Node.objects.filter(cluster=node.cluster, kubernetes_name=node.kubernetes_name)
    if node.cluster and (other := same_name.exclude(pk=node.pk).first()):
        raise Refusal(
            f"Node {other} already has the Kubernetes name {node.kubernetes_name} in cluster {node.cluster}.",
            "Choose another Kubernetes name.",
            field="kubernetes_name",
        )


def _refuse_identity_change(node: Node, fields: dict[str, Any]) -> None:
    """Refuse to change which Node a joined node refers to, since `reset` would then delete another Node."""
    if node.is_member:
        for name in ("cluster", "kubernetes_name", "role"):
            if fields.get(name, getattr(node, name)) != getattr(node, name):
                cause = (
                    f"The {name} of {node} cannot be changed while it is joined to cluster {node.cluster}."
                )
                raise Conflict(cause, f"Run `reset` on {node} first.", field=name)
    moves = node.cluster_id and fields.get("cluster", node.cluster) != node.cluster
    if moves and node.etcd_members.filter(cluster=node.cluster_id).exists():
        cause = f"{node} cannot leave cluster {node.cluster} while it runs one of the cluster's etcd members."
        raise Conflict(cause, "Run `etcd-remove` first.", field="cluster")
