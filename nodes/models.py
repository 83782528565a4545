"""The inventory. Editable fields are what was asked for; the others are what was last seen."""

from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedTextField
from nodes import host_settings, k3s_tokens, validators
from nodes.hardware import models as hardware  # noqa: F401  (Django looks for models here)
from nodes.named import Named
from nodes.quorum import Quorum
from nodes.ssh_keys import fingerprint
from nodes.teams import models as teams  # noqa: F401


class Credential(Named):
    username = models.CharField(
        max_length=128, validators=[validators.validate_username], help_text="root, or an account with sudo."
    )
    private_key = EncryptedTextField(blank=True, help_text="Ed25519, ECDSA or RSA.")
    certificate = models.TextField(blank=True, help_text="The key's SSH certificate, if hosts want one.")
    password = EncryptedTextField(blank=True, help_text="For hosts that take a password instead of a key.")
    sudo_password = EncryptedTextField(blank=True, help_text="If sudo asks; by default the password.")
    public_key = models.TextField(blank=True, editable=False)
    clusters: "models.ManyToManyField[Cluster, CredentialCluster]" = models.ManyToManyField(
        "Cluster",
        through="CredentialCluster",
        blank=True,
        related_name="credentials",
        help_text="If any are chosen, it is used for no other, and their own admins may use it.",
    )
    networks = models.JSONField(
        default=list,
        blank=True,
        validators=[validators.validate_networks],
        help_text="If any are given, it is used only on IP addresses in them.",
    )

    def clean(self) -> None:
        if not (self.private_key or self.password):
            raise ValidationError({"private_key": "Give a private key or a password."})
        for field in ("password", "sudo_password"):
            if any(character in getattr(self, field) for character in "\r\n"):
                raise ValidationError({field: "A password cannot hold a line break."})

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.public_key)

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(pk__in=_lent_to(ids)) | Q(pk__in=Node.objects.filter(cluster__in=ids).values("credential"))


class CredentialCluster(models.Model):
    credential = models.ForeignKey(Credential, models.CASCADE)
    cluster = models.ForeignKey("Cluster", models.PROTECT)  # without its last one, it would have no limit

    class Meta:
        constraints = [models.UniqueConstraint(fields=["credential", "cluster"], name="lent_once")]

    def __str__(self) -> str:
        return f"the credential {self.credential}"


def _lent_to(cluster_ids: list[int]) -> Any:
    return CredentialCluster.objects.filter(cluster__in=cluster_ids).values("credential")


class SshEndpoint(Named):
    """How a machine is reached. That is neither its IP in a cluster nor its identity."""

    address = models.CharField(
        max_length=253, validators=[validators.validate_address], help_text="An IP address or a host name."
    )
    port = models.PositiveIntegerField(
        default=22, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )
    credential = models.ForeignKey(Credential, models.PROTECT)
    via = models.ForeignKey(
        "JumpHost", models.PROTECT, null=True, blank=True, help_text="The jump host in front of it, if any."
    )
    host_key = models.TextField(
        blank=True, help_text="Its public host key; if empty, pinned on first contact."
    )
    offered_host_key = models.TextField(blank=True, editable=False, help_text="A key that it showed instead.")

    class Meta:
        abstract = True

    @property
    def host_key_fingerprint(self) -> str:
        return fingerprint(self.host_key)

    @property
    def offered_host_key_fingerprint(self) -> str:
        return fingerprint(self.offered_host_key)


class JumpHost(SshEndpoint):
    def clean(self) -> None:
        hop = self.via
        while hop:
            if hop.pk == self.pk:
                raise ValidationError({"via": "This route leads back to the jump host itself."})
            hop = hop.via

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(credential__in=_lent_to(ids)) | Q(pk__in=Node.objects.filter(cluster__in=ids).values("via"))


class Distribution(models.TextChoices):
    KUBEADM = "kubeadm", "kubeadm"
    K3S = "k3s", "k3s"


class Drain(models.TextChoices):
    """What becomes of a node's pods before an upgrade or a reboot."""

    EVICT = "evict"
    SKIP = "skip"  # they stay
    FORCE = "force"  # even against their budgets


def _schedule(name: str, help_text: str) -> "models.CharField[str, str]":
    return models.CharField(
        name, max_length=100, blank=True, validators=[validators.validate_schedule], help_text=help_text
    )


def _version(of: str, default: str, help_text: str = "") -> "models.CharField[str, str]":
    return models.CharField(
        f"{of} version",
        max_length=32,
        default=default,
        validators=[validators.validate_version],
        help_text=help_text,
    )


class Cluster(Named):
    cloud_provider = models.CharField(
        max_length=32,
        blank=True,
        validators=[validators.validate_argument_value],
        help_text="`external` if a cloud controller manager runs. Every joining kubelet gets it.",
    )
    kubelet_args = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.validate_kubelet_arguments],
        help_text="Kubelet arguments that every joining worker inherits.",
    )
    yurthub_version = _version("YurtHub", "v1.7.0")
    yurthub_image = models.CharField(
        "YurtHub image",
        max_length=255,
        default="docker.io/openyurt/yurthub",
        validators=[host_settings.validate_image_repository],
        help_text="For a hub that runs as a pod. Its tag is the version.",
    )
    yurthub_args = models.JSONField(
        "YurtHub args",
        default=dict,
        blank=True,
        validators=[validators.validate_hub_arguments],
        help_text="More arguments for every YurtHub.",
    )
    containerd_version = _version("containerd", "v2.3.8", "For hosts that have no container runtime.")
    runc_version = _version("runc", "v1.4.4")
    cni_plugins_version = _version("CNI plugins", "v1.9.1")
    proxy = models.CharField(
        max_length=300,
        blank=True,
        validators=[host_settings.validate_proxy],
        help_text="Through which hosts pull images and packages, such as http://proxy.example:3128.",
    )
    proxy_login = EncryptedTextField(
        blank=True, validators=[host_settings.validate_proxy_login], help_text="As user:password."
    )
    no_proxy = models.JSONField(
        default=list,
        blank=True,
        validators=[host_settings.validate_no_proxy],
        help_text="What hosts reach directly, besides themselves and the API server.",
    )
    registry_mirrors = models.JSONField(
        default=dict,
        blank=True,
        validators=[host_settings.validate_registry_mirrors],
        help_text="For each registry, the mirrors that hosts try first.",
    )
    trusted_cas = models.TextField(
        "private CAs",
        blank=True,
        validators=[host_settings.validate_certificates],
        help_text="Of registries and proxies, as PEM. They are added to each host's trust store.",
    )
    k3s_token = EncryptedTextField(
        "k3s token",
        blank=True,
        validators=[k3s_tokens.validate_token],
        help_text="What k3s agents join with, in any form. By default each join makes one for itself.",
    )
    requires_approval = models.BooleanField(
        default=False,
        help_text="A destructive run starts only from a plan that a second person has approved.",
    )
    direct_api = models.BooleanField(
        "direct API", default=False, help_text="Reach the API server directly instead of through SSH."
    )
    snapshots_kept = models.PositiveIntegerField(
        default=10,
        validators=[MinValueValidator(1), MaxValueValidator(1000)],
        help_text="How many etcd snapshots that were asked for, and how many taken before changes.",
    )

    check_schedule = _schedule(
        "check schedule", "When `check` runs, as a cron line in UTC: `0 * * * *` is every hour."
    )
    snapshot_schedule = _schedule(
        "snapshot schedule", "When `etcd-snapshot` runs: `30 2 * * *` is every night."
    )
    drain_policies = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.validate_drain_policies],
        help_text="By NodePool, what an upgrade or a reboot does with pods: evict (by default), skip, force.",
    )

    distribution = models.CharField(
        max_length=8, choices=Distribution, default=Distribution.KUBEADM, editable=False
    )
    version = models.CharField(max_length=64, blank=True, editable=False)
    endpoint = models.CharField(max_length=300, blank=True, editable=False, help_text="host:port")
    virtual_ip = models.CharField(
        "virtual IP",
        max_length=45,
        blank=True,
        editable=False,
        help_text="The endpoint's address, if Nodeyard's keepalived holds it.",
    )
    ca_certificate = models.TextField(blank=True, editable=False)
    admin_certificate = EncryptedTextField(blank=True, editable=False, help_text="With its key, as PEM.")
    adopted_at = models.DateTimeField(null=True, blank=True, editable=False)
    pools = models.JSONField(
        default=list,
        blank=True,
        editable=False,
        help_text="OpenYurt's NodePools, each with its `name`, `mode` and `host_network`.",
    )

    def clean(self) -> None:
        if self.is_k3s and self.snapshot_schedule:
            raise ValidationError(
                {"snapshot_schedule": "Nodeyard takes no snapshots of k3s: leave it empty."}
            )

    @property
    def is_k3s(self) -> bool:
        return self.distribution == Distribution.K3S

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(pk__in=ids)


def cluster_secrets(prefix: str = "") -> list[str]:
    """For `defer`, so that a list decrypts nothing."""
    return [prefix + name for name in ("admin_certificate", "proxy_login", "k3s_token")]


class NodeRole(models.TextChoices):
    WORKER = "worker"
    CONTROL_PLANE = "control-plane"
    ETCD = "etcd"  # a host of an etcd member that is no Node


class Mode(models.TextChoices):
    PLAIN = "plain"
    EDGE = "edge"
    CLOUD = "cloud"


class HubForm(models.TextChoices):
    SERVICE = "service"
    STATIC_POD = "static-pod"
    POD = "pod"  # from a DaemonSet


class HubIdentity(models.TextChoices):
    CERTIFICATE = "certificate"  # the kubelet's
    TOKEN = "token"  # a bootstrap token, with which it asks for a certificate of its own


class HubClients(models.TextChoices):
    ALL = "all"
    WORKLOADS = "workloads"  # the kubelet is left alone


class NodeState(models.TextChoices):
    UNKNOWN = "unknown"
    BARE = "bare"
    PLAIN = "plain"
    EDGE = "edge"
    CLOUD = "cloud"


JOINED = (NodeState.PLAIN, NodeState.EDGE, NodeState.CLOUD)


class Node(SshEndpoint):
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="nodes")
    kubernetes_name = models.CharField(
        max_length=253,
        blank=True,
        validators=[validators.validate_kubernetes_name],
        help_text="The Node's name in its cluster; by default the name.",
    )
    role = models.CharField(max_length=16, choices=NodeRole, default=NodeRole.WORKER)
    mode = models.CharField(max_length=8, choices=Mode, default=Mode.PLAIN)
    pool = models.CharField(
        max_length=63, blank=True, validators=[validators.validate_pool], help_text="Its OpenYurt NodePool."
    )
    hub_form = models.CharField(
        max_length=16,
        choices=HubForm,
        blank=True,
        help_text="How YurtHub runs. Unless it is `pod`, it follows the cluster's YurtHub version.",
    )
    hub_identity = models.CharField(
        max_length=16,
        choices=HubIdentity,
        blank=True,
        help_text="What YurtHub signs in with; by default the node's own certificate.",
    )
    hub_clients = models.CharField(
        max_length=16,
        choices=HubClients,
        blank=True,
        help_text="Who goes through YurtHub; by default all, the kubelet too.",
    )
    autonomy = models.CharField(
        max_length=32,
        blank=True,
        validators=[validators.validate_autonomy],
        help_text="How long an edge node's pods stay while it is cut off: off, forever, or such as 1h30m.",
    )
    labels = models.JSONField(default=dict, blank=True, validators=[validators.validate_labels])
    taints = models.JSONField(default=list, blank=True, validators=[validators.validate_taints])
    node_ip = models.CharField(
        "node IP",
        max_length=96,
        blank=True,
        validators=[validators.validate_ip],
        help_text="Its address in the cluster; by default the kubelet chooses.",
    )
    provider_id = models.CharField(
        "provider ID", max_length=512, blank=True, validators=[validators.validate_argument_value]
    )
    kubelet_args = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.validate_kubelet_arguments],
        help_text="Added to the cluster's, and winning over them.",
    )

    state = models.CharField(max_length=8, choices=NodeState, default=NodeState.UNKNOWN, editable=False)
    ready = models.BooleanField(null=True, blank=True, editable=False)
    facts = models.JSONField(default=dict, blank=True, editable=False)
    seen_at = models.DateTimeField(null=True, blank=True, editable=False)
    not_seen_since = models.DateTimeField(
        null=True, blank=True, editable=False, help_text="Set while a `check` has found it silent."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "kubernetes_name"],
                name="kubernetes_name_unique_in_cluster",
                violation_error_message="Another node of this cluster has this Kubernetes name.",
            )
        ]

    @property
    def is_member(self) -> bool:
        """Whether it was last seen as a Node of its cluster, rather than only meant to be one."""
        return self.cluster_id is not None and self.state in JOINED and self.ready is not None

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        """A spare node goes with its credential."""
        return Q(cluster__in=ids) | Q(cluster=None, credential__in=_lent_to(ids))


OWN_ETCD_UNIT = "etcd-member.service"


class Layout(models.TextChoices):
    STACKED = "stacked"  # kubeadm's own static pod on each control plane
    EXTERNAL = "external"  # on hosts of its own
    COLOCATED = "colocated"  # on control planes, but external as far as kubeadm knows


class EtcdCluster(models.Model):
    """A cluster's etcd as it was last seen."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="etcd")
    layout = models.CharField(max_length=16, choices=Layout)
    virtual_ip = models.CharField(
        "virtual IP", max_length=45, blank=True, help_text="Through which API servers reach it, if any."
    )
    api_servers = models.JSONField(
        default=list,
        help_text="Each with its `node`, its etcd `endpoints`, and the ids of the `members` behind them.",
    )
    findings = models.JSONField(default=list, help_text="What needs a person, each with its remedy.")
    seen_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"etcd of {self.cluster}"

    @property
    def quorum(self) -> Quorum:
        return Quorum.of([bool(one.healthy) for one in self.cluster.etcd_members.all() if not one.is_learner])


class EtcdMember(models.Model):
    """A member as etcd last listed it."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="etcd_members")
    member_id = models.CharField(max_length=16, help_text="In hexadecimal, as etcdctl takes it.")
    name = models.CharField(max_length=253, blank=True)
    peer_urls = models.JSONField(default=list)
    client_urls = models.JSONField(default=list)
    is_learner = models.BooleanField(default=False)
    node = models.ForeignKey(Node, models.SET_NULL, null=True, blank=True, related_name="etcd_members")

    version = models.CharField(max_length=32, blank=True)
    is_leader = models.BooleanField(default=False)
    healthy = models.BooleanField(null=True)
    size = models.BigIntegerField(null=True, help_text="Of its database, in bytes.")
    alarms = models.JSONField(default=list)
    certificate_expires_at = models.DateTimeField(null=True)
    setup = models.JSONField(default=dict, help_text="Its `unit` or `manifest`, `data_dir` and `files`.")
    at_risk = models.JSONField(default=list, help_text="Its paths that a plain `kubeadm reset` would wipe.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "member_id"], name="etcd_member_unique")]

    def __str__(self) -> str:
        return self.name or self.member_id

    @property
    def is_ours(self) -> bool:
        return self.setup.get("unit") == OWN_ETCD_UNIT
