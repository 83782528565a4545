"""Clusters. A cluster's settings are the defaults for its nodes."""

from collections.abc import Callable, Collection
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedTextField
from nodes import component_settings, host_settings, k3s_tokens, releases, validators
from nodes.add_ons import validate_add_ons
from nodes.maintenance import validate_maintenance
from nodes.models.observed import observed_at, observed_text
from nodes.named import Manageable, Named

STANDARD_SCHEDULES = {"check_schedule": "0 * * * *", "snapshot_schedule": "30 2 * * *"}


class Distribution(models.TextChoices):
    KUBEADM = "kubeadm", "kubeadm"
    K3S = "k3s", "k3s"


class Drain(models.TextChoices):
    """What happens to a node's pods before maintenance."""

    EVICT = "evict"
    SKIP = "skip"  # the pods stay on the node
    FORCE = "force"  # remove the pods even if a PodDisruptionBudget forbids it


def _default_schedule(field: str, configured: str) -> str:
    return "" if configured == "off" else configured or STANDARD_SCHEDULES[field]


def default_check_schedule() -> str:
    return _default_schedule("check_schedule", settings.NODEYARD_CHECK_SCHEDULE)


def default_snapshot_schedule() -> str:
    return _default_schedule("snapshot_schedule", settings.NODEYARD_SNAPSHOT_SCHEDULE)


def _schedule(name: str, default: Callable[[], str] | str, help_text: str) -> "models.CharField[str, str]":
    return models.CharField(
        name,
        max_length=100,
        blank=True,
        default=default,
        validators=[validators.validate_schedule],
        help_text=help_text,
    )


def _version(of: str, default: str, help_text: str = "") -> "models.CharField[str, str]":
    return models.CharField(
        f"{of} version",
        max_length=32,
        default=default,
        validators=[validators.validate_version],
        help_text=help_text,
    )


def _arguments(name: str, program: str) -> "models.JSONField[Any, Any]":
    return models.JSONField(
        name,
        default=dict,
        blank=True,
        validators=[component_settings.validate_control_plane_arguments],
        help_text=f"Extra arguments for {program} on every control-plane node.",
    )


VERSION_FIELDS = ("yurthub_version", "containerd_version", "runc_version", "cni_plugins_version")


class Cluster(Named, Manageable):
    cloud_provider = models.CharField(
        max_length=32,
        blank=True,
        validators=[validators.validate_argument_value],
        help_text="Set to `external` if the cluster runs a cloud controller manager. "
        "Passed to the kubelet of every node.",
    )
    kubelet_args = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.validate_kubelet_arguments],
        help_text="Extra kubelet arguments for every node.",
    )
    kubelet_config = models.JSONField(
        default=dict,
        blank=True,
        validators=[component_settings.validate_kubelet_config],
        help_text="Fields of a KubeletConfiguration for every node, such as `maxPods`.",
    )
    pool_settings = models.JSONField(
        default=dict,
        blank=True,
        validators=[component_settings.validate_pool_settings],
        help_text="For each NodePool, the `kubelet_args` and `kubelet_config` of its nodes. "
        "They take precedence over the cluster's.",
    )
    api_server_args = _arguments("API server args", "kube-apiserver")
    controller_manager_args = _arguments("controller manager args", "kube-controller-manager")
    scheduler_args = _arguments("scheduler args", "kube-scheduler")
    yurthub_version = _version("YurtHub", releases.DEFAULT_YURTHUB)
    yurthub_image = models.CharField(
        "YurtHub image",
        max_length=255,
        default="docker.io/openyurt/yurthub",
        validators=[host_settings.validate_image_repository],
        help_text="The image repository to use when YurtHub runs as a pod. "
        "The YurtHub version is used as the tag.",
    )
    yurthub_args = models.JSONField(
        "YurtHub args",
        default=dict,
        blank=True,
        validators=[validators.validate_hub_arguments],
        help_text="Extra YurtHub arguments for every edge and cloud node.",
    )
    containerd_version = _version(
        "containerd", releases.DEFAULT_CONTAINERD, "Installed on hosts that have no container runtime."
    )
    runc_version = _version("runc", releases.DEFAULT_RUNC)
    cni_plugins_version = _version("CNI plugins", releases.DEFAULT_CNI_PLUGINS)
    proxy = models.CharField(
        max_length=300,
        blank=True,
        validators=[host_settings.validate_proxy],
        help_text="The HTTP proxy through which hosts download images and packages, such as "
        "http://proxy.example:3128.",
    )
    proxy_login = EncryptedTextField(
        blank=True,
        validators=[host_settings.validate_proxy_login],
        help_text="The proxy's user and password, as user:password.",
    )
    no_proxy = models.JSONField(
        default=list,
        blank=True,
        validators=[host_settings.validate_no_proxy],
        help_text="Hosts, domains and networks that bypass the proxy. "
        "The host itself and the API server always bypass it.",
    )
    registry_mirrors = models.JSONField(
        default=dict,
        blank=True,
        validators=[host_settings.validate_registry_mirrors],
        help_text="For each registry, the mirrors that hosts try before the registry itself.",
    )
    trusted_cas = models.TextField(
        "private CAs",
        blank=True,
        validators=[host_settings.validate_certificates],
        help_text="CA certificates of registries and proxies, in PEM format. "
        "They are added to each host's trust store.",
    )
    add_ons = models.JSONField(
        "add-ons",
        default=list,
        blank=True,
        validators=[validate_add_ons],
        help_text="The Helm charts and manifests that the workflow `add-ons` installs, in this order.",
    )
    k3s_token = EncryptedTextField(
        "k3s token",
        blank=True,
        validators=[k3s_tokens.validate_token],
        help_text="The token that k3s agents join with, in any k3s token format. "
        "If empty, each join creates a token.",
    )
    requires_approval = models.BooleanField(
        default=False,
        help_text="Start a destructive run only from a plan that a second person has approved.",
    )
    direct_api = models.BooleanField(
        "direct API",
        default=False,
        help_text="Connect to the API server directly instead of through an SSH tunnel.",
    )
    snapshots_kept = models.PositiveIntegerField(
        default=10,
        validators=[MinValueValidator(1), MaxValueValidator(1000)],
        help_text="How many etcd snapshots to keep of each kind: "
        "requested, scheduled, and taken before a change.",
    )

    check_schedule = _schedule(
        "check schedule",
        default_check_schedule,
        "When to run `check`, as a cron expression in UTC. `0 * * * *` is every hour. "
        "Leave empty to turn it off.",
    )
    snapshot_schedule = _schedule(
        "snapshot schedule",
        default_snapshot_schedule,
        "When to run `etcd-snapshot`, as a cron expression in UTC. `30 2 * * *` is every night. "
        "Leave empty to turn it off.",
    )
    defrag_schedule = _schedule(
        "defragment schedule",
        "",
        "When to run `etcd-defrag`, as a cron expression in UTC. `0 3 * * sun` is every Sunday night. "
        "Leave empty to turn it off.",
    )
    patch_schedule = _schedule(
        "patch schedule",
        "",
        "When to start `patch`, as a cron expression in UTC. Each node then waits for its maintenance "
        "window. `0 0 * * mon` patches once a week. Leave empty to turn it off.",
    )
    maintenance = models.JSONField(
        "maintenance windows",
        default=list,
        blank=True,
        validators=[validate_maintenance],
        help_text="When disruptive work on a node may begin. Each entry has a `time_zone`, `windows` or "
        "`blackouts`, and optionally a `pool`. Without any, work may always begin.",
    )
    undecided_schedules = models.JSONField(
        default=list,
        blank=True,
        editable=False,
        help_text="Schedules that are empty only because the cluster was added before Nodeyard had default "
        "schedules, and that nobody has set since.",
    )
    drain_policies = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.validate_drain_policies],
        help_text="For each NodePool, what an upgrade or a reboot does with a node's pods: `evict` (the "
        "default), `skip` (leave them on the node) or `force` (ignore disruption budgets).",
    )

    distribution = models.CharField(
        max_length=8, choices=Distribution, default=Distribution.KUBEADM, editable=False
    )
    version = models.CharField(max_length=64, blank=True, editable=False)
    endpoint = models.CharField(
        max_length=300, blank=True, editable=False, help_text="The API server's address, as host:port."
    )
    former_endpoints = models.JSONField(
        default=list,
        blank=True,
        editable=False,
        help_text="The endpoints that `recover` has replaced. A node that still uses one has drift.",
    )
    virtual_ip = models.CharField(
        "virtual IP",
        max_length=45,
        blank=True,
        editable=False,
        help_text="The endpoint's IP address, if it is held by a keepalived that Nodeyard manages.",
    )
    ca_certificate = models.TextField(blank=True, editable=False)
    admin_certificate = EncryptedTextField(
        blank=True,
        editable=False,
        help_text="The admin client certificate and its private key, in PEM format.",
    )
    adopted_at = models.DateTimeField(null=True, blank=True, editable=False)
    pools = models.JSONField(
        default=list,
        blank=True,
        editable=False,
        help_text="The cluster's OpenYurt NodePools, each with `name`, `mode` and `host_network`.",
    )
    pools_at = observed_at("When `pools` was last read from the cluster.")
    pools_error = observed_text("Why the latest attempt to read `pools` failed.")
    checked_at = observed_at("When the whole cluster was last checked for drift.")

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        for name in VERSION_FIELDS:
            setattr(self, name, validators.with_v(getattr(self, name)))
        super().clean_fields(exclude)

    def clean(self) -> None:
        if self.is_k3s and self.snapshot_schedule:
            message = "Nodeyard cannot take snapshots of a k3s cluster. Leave the snapshot schedule empty."
            raise ValidationError({"snapshot_schedule": message})
        of_servers = ("api_server_args", "controller_manager_args", "scheduler_args", "defrag_schedule")
        for name in of_servers if self.is_k3s else ():
            if getattr(self, name):
                raise ValidationError({name: "Nodeyard does not change k3s servers. Leave this field empty."})

    @property
    def is_k3s(self) -> bool:
        return self.distribution == Distribution.K3S

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(pk__in=ids)


def cluster_secrets(prefix: str = "") -> list[str]:
    """Return a cluster's encrypted fields for `defer`, so that listing clusters decrypts nothing.

    With a `prefix`, the cluster is repeated for each row, so the fields that can be long are left out too.
    """
    names = ("admin_certificate", "proxy_login", "k3s_token", *["add_ons", "maintenance"] * bool(prefix))
    return [prefix + name for name in names]


class BelongsToCluster(models.Model):
    class Meta:
        abstract = True

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(cluster__in=ids)
