"""Nodes, and the credentials and jump hosts that Nodeyard uses to reach them."""

import re
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedTextField
from controlplane.errors import Conflict, Refusal
from nodes import component_settings, validators
from nodes.models.clusters import Cluster
from nodes.models.observed import observed_at, observed_text
from nodes.named import Manageable, Named
from nodes.ssh_keys import fingerprint


class Credential(Named, Manageable):
    username = models.CharField(
        max_length=128,
        validators=[validators.validate_username],
        help_text="The SSH user: root, or an account that can use sudo.",
    )
    private_key = EncryptedTextField(blank=True, help_text="An Ed25519, ECDSA or RSA private key.")
    certificate = models.TextField(blank=True, help_text="The key's SSH certificate, if hosts require one.")
    password = EncryptedTextField(
        blank=True, help_text="The SSH password, for hosts that accept a password instead of a key."
    )
    sudo_password = EncryptedTextField(
        blank=True, help_text="Sent if sudo asks for a password. Defaults to the SSH password."
    )
    public_key = models.TextField(blank=True, editable=False)
    retiring_public_key = models.TextField(
        blank=True, editable=False, help_text="The key that an unfinished `rotate-ssh-key` is replacing."
    )
    second_private_key = EncryptedTextField(
        blank=True,
        editable=False,
        help_text="During a rotation, logins also try this key: first the new key, and then the old key.",
    )
    clusters: "models.ManyToManyField[Cluster, CredentialCluster]" = models.ManyToManyField(
        "Cluster",
        through="CredentialCluster",
        blank=True,
        related_name="credentials",
        help_text="Limits the credential to these clusters, and lets their admins use it. "
        "Leave empty to allow any cluster.",
    )
    networks = models.JSONField(
        default=list,
        blank=True,
        validators=[validators.validate_networks],
        help_text="Limits the credential to IP addresses in these networks. "
        "Leave empty to allow any address.",
    )

    def clean(self) -> None:
        if not (self.private_key or self.password):
            raise ValidationError({"private_key": "A credential needs a private key or a password."})
        for field in ("password", "sudo_password"):
            if any(character in getattr(self, field) for character in "\r\n"):
                raise ValidationError({field: "A password cannot contain a line break."})

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.public_key)

    @property
    def retiring_fingerprint(self) -> str:
        return fingerprint(self.retiring_public_key)

    @property
    def has_switched(self) -> bool:
        """Whether a rotation is unfinished, and its new key is already the credential's own."""
        return self.retiring_public_key not in ("", self.public_key)

    def hosts_with_retiring_key(self) -> list["models.QuerySet[Any]"]:
        """Return the nodes and the jump hosts that may still accept the key that a rotation is replacing."""
        groups = (self.node_set.all(), self.jumphost_set.all()) if self.retiring_public_key else ()
        return [hosts.exclude(removed_key=self.retiring_fingerprint).order_by("name") for hosts in groups]

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(pk__in=_credentials_limited_to(ids)) | Q(
            pk__in=Node.objects.filter(cluster__in=ids).values("credential")
        )


class CredentialCluster(models.Model):
    credential = models.ForeignKey(Credential, models.CASCADE)
    cluster = models.ForeignKey("Cluster", models.PROTECT)  # deleting the last cluster would lift the limit

    class Meta:
        constraints = [models.UniqueConstraint(fields=["credential", "cluster"], name="lent_once")]

    def __str__(self) -> str:
        return f"the credential {self.credential}"


def _credentials_limited_to(cluster_ids: list[int]) -> Any:
    return CredentialCluster.objects.filter(cluster__in=cluster_ids).values("credential")


class SshEndpoint(Named, Manageable):
    """How a machine is reached over SSH. The address may differ from the machine's IP in its cluster."""

    address = models.CharField(
        max_length=253,
        validators=[validators.validate_address],
        help_text="The IP address or host name to connect to over SSH.",
    )
    port = models.PositiveIntegerField(
        default=22, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )
    credential = models.ForeignKey(Credential, models.PROTECT)
    via = models.ForeignKey(
        "JumpHost",
        models.PROTECT,
        null=True,
        blank=True,
        help_text="The jump host to connect through, if any.",
    )
    host_key = models.TextField(
        blank=True,
        help_text="The host's public SSH key. If empty, the key is pinned on the first connection.",
    )
    offered_host_key = models.TextField(
        blank=True,
        editable=False,
        help_text="A different key that the host offered, and that Nodeyard refused.",
    )
    removed_key = observed_text(
        "The fingerprint of the key that `rotate-ssh-key` last removed from the host."
    )

    class Meta:
        abstract = True

    def jump_hosts(self) -> list["JumpHost"]:
        """Return the jump hosts on the route to this host, in connection order."""
        passed: list[JumpHost] = []
        hop = self.via
        while hop:
            if hop in passed:
                loop = " via ".join(map(str, [*passed[passed.index(hop) :], hop]))
                raise Conflict(
                    f"The jump hosts on the route to {self} form a loop: {loop}.",
                    f"Edit the jump host {hop}, and clear or change its `via`.",
                    field="via",
                )
            passed.append(hop)
            hop = hop.via
        return passed[::-1]

    @property
    def host_key_fingerprint(self) -> str:
        return fingerprint(self.host_key)

    @property
    def offered_host_key_fingerprint(self) -> str:
        return fingerprint(self.offered_host_key)


class JumpHost(SshEndpoint):
    def clean(self) -> None:
        passed, hop = set(), self.via
        while hop:
            if hop.pk == self.pk:
                raise ValidationError(
                    {"via": "This would create a loop: the route leads back to this jump host."}
                )
            if hop.pk in passed:
                raise ValidationError(
                    {"via": f"The route to jump host {hop} contains a loop. Change the `via` of {hop} first."}
                )
            passed.add(hop.pk)
            hop = hop.via

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(credential__in=_credentials_limited_to(ids)) | Q(
            pk__in=Node.objects.filter(cluster__in=ids).values("via")
        )


class NodeRole(models.TextChoices):
    WORKER = "worker"
    CONTROL_PLANE = "control-plane"
    ETCD = "etcd"  # runs an etcd member, and is not a Kubernetes Node


class Mode(models.TextChoices):
    PLAIN = "plain"
    EDGE = "edge"
    CLOUD = "cloud"


class HubForm(models.TextChoices):
    SERVICE = "service"
    STATIC_POD = "static-pod"
    POD = "pod"  # from a DaemonSet


class HubIdentity(models.TextChoices):
    CERTIFICATE = "certificate"  # the kubelet's certificate
    TOKEN = "token"  # YurtHub requests its own certificate with a bootstrap token


class HubClients(models.TextChoices):
    ALL = "all"
    WORKLOADS = "workloads"  # the kubelet connects directly to the API server


class NodeState(models.TextChoices):
    UNKNOWN = "unknown"
    BARE = "bare"
    PLAIN = "plain"
    EDGE = "edge"
    CLOUD = "cloud"


JOINED = (NodeState.PLAIN, NodeState.EDGE, NodeState.CLOUD)
HAS_NODE = Q(ready__isnull=False) | ~Q(ready_error="")  # the Node existed when its cluster was last read


class Node(SshEndpoint):
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="nodes")
    kubernetes_name = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_kubernetes_name],
        help_text="The name of the Node object in the cluster. Defaults to the node's name.",
    )
    role = models.CharField(max_length=16, choices=NodeRole, default=NodeRole.WORKER)
    mode = models.CharField(max_length=8, choices=Mode, default=Mode.PLAIN)
    pool = models.CharField(
        max_length=63,
        blank=True,
        validators=[validators.validate_pool],
        help_text="The node's OpenYurt NodePool.",
    )
    hub_form = models.CharField(
        "YurtHub form",
        max_length=16,
        choices=HubForm,
        blank=True,
        help_text="How YurtHub runs on the node. Unless this is `pod`, the cluster's YurtHub "
        "version determines it.",
    )
    hub_identity = models.CharField(
        "YurtHub identity",
        max_length=16,
        choices=HubIdentity,
        blank=True,
        help_text="How YurtHub authenticates to the API server. Defaults to the kubelet's certificate.",
    )
    hub_clients = models.CharField(
        "YurtHub clients",
        max_length=16,
        choices=HubClients,
        blank=True,
        help_text="Which clients connect through YurtHub: "
        "`all` (the default) includes the kubelet, and `workloads` does not.",
    )
    autonomy = models.CharField(
        max_length=32,
        blank=True,
        validators=[validators.validate_autonomy],
        help_text="How long pods stay on an edge node while it is disconnected: "
        "`off`, `forever`, or a duration such as `1h30m`.",
    )
    labels = models.JSONField(default=dict, blank=True, validators=[validators.validate_labels])
    taints = models.JSONField(default=list, blank=True, validators=[validators.validate_taints])
    node_ip = models.CharField(
        "node IP",
        max_length=96,
        blank=True,
        validators=[validators.validate_ip],
        help_text="The node's IP address in the cluster. If empty, the kubelet chooses one.",
    )
    provider_id = models.CharField(
        "provider ID", max_length=512, blank=True, validators=[validators.validate_argument_value]
    )
    kubelet_args = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.validate_kubelet_arguments],
        help_text="Extra kubelet arguments for this node. "
        "They are merged with the cluster's, and take precedence.",
    )
    kubelet_config = models.JSONField(
        default=dict,
        blank=True,
        validators=[component_settings.validate_kubelet_config],
        help_text="Fields of a KubeletConfiguration for this node, such as `maxPods`. "
        "They are merged with those of the cluster and the pool, and take precedence.",
    )

    state = models.CharField(max_length=8, choices=NodeState, default=NodeState.UNKNOWN, editable=False)
    seen_at = observed_at("When `state` was last observed.")
    ready = models.BooleanField(
        null=True,
        blank=True,
        editable=False,
        help_text="Whether the Node is Ready. Null if that is unknown or the Node does not exist.",
    )
    ready_at = observed_at("When Nodeyard last tried to read the Node's readiness.")
    ready_message = observed_text("Why the Node is not Ready.")
    ready_error = observed_text("Why the Node's readiness could not be read.")
    cordoned = models.BooleanField(
        null=True, blank=True, editable=False, help_text="Whether the Node is cordoned. Null if unknown."
    )
    cordon_reason = observed_text("Why Nodeyard has cordoned the Node. Empty if something else did.")
    kubelet_version = observed_text("The kubelet's version, as the Node reports it. Empty if unknown.")
    runtime_version = observed_text("The container runtime and its version. Empty if unknown.")
    kubelet_stopped = models.BooleanField(
        default=False,
        editable=False,
        help_text="Whether a run found the kubelet stopped, and the cluster has not heard from it since.",
    )
    facts = models.JSONField(default=dict, blank=True, editable=False)
    facts_at = observed_at("When `facts` was last read from the host.")
    facts_error = observed_text("Why the latest attempt to read `facts` failed.")
    not_seen_since = observed_at("When the host was last seen. Set only while the host cannot be read.")
    pending_updates = models.PositiveIntegerField(
        null=True,
        blank=True,
        editable=False,
        help_text="How many updates `patch` would install. Null if unknown.",
    )
    reboot_required = models.BooleanField(
        null=True, blank=True, editable=False, help_text="Whether an update awaits a reboot. Null if unknown."
    )
    updates_at = observed_at("When Nodeyard last tried to read the pending updates.")
    updates_error = observed_text("Why the pending updates could not be read.")
    checked_at = observed_at("When the node was last fully checked for drift.")
    unchecked_edits = observed_text(
        "The settings of the node or its cluster that were edited after that check, separated by spaces."
    )

    retired = models.BooleanField(
        default=False,
        editable=False,
        help_text="Whether `recover` has replaced this host, and the host has not been seen blank since.",
    )

    class Meta:
        indexes = [models.Index(fields=["cluster", "role", "ready", "state"], name="nodes_to_count")]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "kubernetes_name"],
                name="kubernetes_name_unique_in_cluster",
                violation_error_message="Another node of this cluster has this Kubernetes name.",
            )
        ]

    def require_not_retired(self) -> None:
        """Its disk has the cluster's CA and an old etcd, so Nodeyard would take it for the real cluster."""
        if self.retired:
            raise Refusal(
                f"`recover` has replaced {self}, and its old disk would run a second control plane.",
                f"Keep {self} powered off, and take it out of any fleet file. "
                "To use the machine again, reinstall it and run `probe` on it.",
                field="nodes",
            )

    @property
    def node_pool(self) -> str:
        """The NodePool that the node should be in. Empty for a plain node."""
        return "" if self.mode == Mode.PLAIN else self.pool or f"default-{self.mode}"

    @property
    def is_member(self) -> bool:
        """Whether the node was last observed as a Node of its cluster, and not merely assigned to it.

        A joined node still counts while its readiness cannot be read. Only such a node has a `ready_error`.
        """
        has_node = self.ready is not None or bool(self.ready_error)
        return self.cluster_id is not None and self.state in JOINED and has_node

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        """Match these clusters' nodes, and unassigned nodes whose credential is limited to these clusters."""
        return Q(cluster__in=ids) | Q(cluster=None, credential__in=_credentials_limited_to(ids))


def is_live(node: Node) -> bool:
    """Return whether a node may be in service. One that has a cluster but was never observed counts too."""
    is_presumed = node.cluster_id is not None and node.state == NodeState.UNKNOWN
    return node.state in JOINED or is_presumed or node.etcd_members.exists()


def lags_behind(node: Node, version: str) -> bool:
    """Return whether the node's kubelet was last seen with an older version."""
    own, wanted = (
        [*map(int, re.findall(r"\d+", text)[:3])] for text in (node.facts.get("kubelet") or "", version)
    )
    return bool(own) and own < wanted
