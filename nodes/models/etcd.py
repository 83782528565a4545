"""What was last seen of each cluster's etcd."""

from datetime import datetime

from django.db import models

from nodes.models.clusters import Cluster
from nodes.models.hosts import Node
from nodes.models.observed import observed_at, observed_text
from nodes.quorum import Quorum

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
    findings = models.JSONField(default=list, help_text="Each with its `text`, `source` and `seen_at`.")
    seen_at = observed_at("When its members and API servers were last read.")
    health_at = observed_at("When its health was last asked for.")
    error = observed_text("Why it could not be read at that time.")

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
    healthy = models.BooleanField(null=True, help_text="Null while it cannot be read.")
    error = observed_text("Why it is not healthy, or could not be read.")
    seen_at = observed_at("When it last gave its version, size, alarms and certificate.")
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
