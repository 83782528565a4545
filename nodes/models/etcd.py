"""The last observed state of each cluster's etcd."""

from datetime import datetime

from django.db import models

from nodes.models.clusters import Cluster
from nodes.models.hosts import Node
from nodes.models.observed import observed_at, observed_text
from nodes.quorum import Quorum

MANAGED_ETCD_UNIT = "etcd-member.service"
NEARLY_FULL_PERCENT = 75


class Layout(models.TextChoices):
    STACKED = "stacked"  # kubeadm runs a static pod on each control-plane node
    EXTERNAL = "external"  # on dedicated hosts
    COLOCATED = "colocated"  # on the control-plane nodes, but kubeadm treats it as external


class EtcdCluster(models.Model):
    """The last observed state of a cluster's etcd."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="etcd")
    layout = models.CharField(max_length=16, choices=Layout)
    migrating_to = models.CharField(
        max_length=16,
        choices=Layout,
        blank=True,
        help_text="The layout that an unfinished `etcd-migrate` leads to. Until then, the layout is mixed.",
    )
    virtual_ip = models.CharField(
        "virtual IP",
        max_length=45,
        blank=True,
        help_text="The virtual IP through which the API servers reach etcd, if any.",
    )
    api_servers = models.JSONField(
        default=list,
        help_text="The API servers, each with its `node`, its etcd `endpoints`, and the IDs of the "
        "`members` behind those endpoints.",
    )
    findings = models.JSONField(
        default=list, help_text="Problems that need attention, each with `text`, `source` and `seen_at`."
    )
    seen_at = observed_at("When the members and API servers were last read.")
    health_at = observed_at("When Nodeyard last tried to read etcd's health.")
    error = observed_text("Why etcd could not be read at `health_at`.")

    def __str__(self) -> str:
        return f"etcd of {self.cluster}"

    @property
    def quorum(self) -> Quorum:
        return Quorum.of([one.healthy for one in self.cluster.etcd_members.all() if not one.is_learner])

    @property
    def dated_findings(self) -> list[tuple[str, datetime | None]]:
        return [
            (one["text"], one["seen_at"] and datetime.fromisoformat(one["seen_at"])) for one in self.findings
        ]


class EtcdMember(models.Model):
    """An etcd member, as it appeared in the latest member list."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="etcd_members")
    member_id = models.CharField(
        max_length=16, help_text="The member ID in hexadecimal, as etcdctl shows it."
    )
    name = models.CharField(max_length=253, blank=True)
    peer_urls = models.JSONField(default=list)
    client_urls = models.JSONField(default=list)
    is_learner = models.BooleanField(default=False)
    node = models.ForeignKey(Node, models.SET_NULL, null=True, blank=True, related_name="etcd_members")

    version = models.CharField(max_length=32, blank=True)
    is_leader = models.BooleanField(default=False)
    healthy = models.BooleanField(
        null=True, help_text="Whether the member is healthy. Null if its health cannot be read."
    )
    error = observed_text("Why the member is unhealthy or could not be read.")
    seen_at = observed_at("When the member last reported its version, size, alarms and certificate.")
    size = models.BigIntegerField(null=True, help_text="The size of the member's database, in bytes.")
    size_in_use = models.BigIntegerField(
        null=True, help_text="How many bytes of `size` hold data or history. `etcd-defrag` frees the rest."
    )
    quota = models.BigIntegerField(null=True, help_text="The `size` at which etcd refuses writes, in bytes.")
    alarms = models.JSONField(default=list)
    certificate_expires_at = models.DateTimeField(null=True)
    setup = models.JSONField(
        default=dict,
        help_text="How the member is installed: its `unit` or `manifest`, its `data_dir` and its `files`.",
    )
    at_risk = models.JSONField(
        default=list, help_text="The member's paths that running `kubeadm reset` by hand would delete."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "member_id"], name="etcd_member_unique")]

    def __str__(self) -> str:
        return self.name or self.member_id

    @property
    def percent_full(self) -> int | None:
        return self.size * 100 // self.quota if self.size is not None and self.quota else None

    @property
    def is_nearly_full(self) -> bool:
        return (self.percent_full or 0) >= NEARLY_FULL_PERCENT

    @property
    def is_managed(self) -> bool:
        return self.setup.get("unit") == MANAGED_ETCD_UNIT
