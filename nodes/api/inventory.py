from typing import Any

from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor
from controlplane.api.serializers import ActionValidatedSerializer, StrictSerializer, by_name, validated
from nodes import actions
from nodes.filters import LiveStateFilters
from nodes.models import (
    Cluster,
    Credential,
    EtcdCluster,
    EtcdMember,
    JumpHost,
    Node,
    Script,
    Secret,
    cluster_secrets,
)

NAME = "[A-Za-z0-9._-]+"
SECRET = {"write_only": True, "trim_whitespace": False}
MEMBERS = EtcdMember.objects.select_related("node").order_by("name", "member_id")


class CredentialSerializer(StrictSerializer, serializers.ModelSerializer[Credential]):
    passphrase = serializers.CharField(
        required=False,
        allow_blank=True,
        write_only=True,
        trim_whitespace=False,
        help_text="The private key's passphrase. It is used once and not stored.",
    )
    fingerprint = serializers.CharField(read_only=True)
    clusters = by_name(Cluster.objects.all(), many=True, required=False)

    class Meta:
        model = Credential
        exclude = ["id", "second_private_key"]
        extra_kwargs = {"private_key": SECRET, "password": SECRET, "sudo_password": SECRET}


class SecretSerializer(ActionValidatedSerializer):
    cluster = by_name(
        Cluster.objects.all(), help_text="Only this cluster's add-ons and scripts can use the secret."
    )

    class Meta:
        model = Secret
        exclude = ["id"]
        extra_kwargs = {"value": SECRET}


class ScriptSerializer(ActionValidatedSerializer):
    cluster = by_name(Cluster.objects.all(), help_text="The script runs on this cluster's nodes.")

    class Meta:
        model = Script
        exclude = ["id"]
        extra_kwargs = {"text": {"trim_whitespace": False}, "check_text": {"trim_whitespace": False}}


class EndpointSerializer(ActionValidatedSerializer):
    credential = by_name(Credential.objects.all())
    via = by_name(JumpHost.objects.all(), required=False, allow_null=True)
    host_key_fingerprint = serializers.CharField(read_only=True)
    offered_host_key_fingerprint = serializers.CharField(read_only=True)


class JumpHostSerializer(EndpointSerializer):
    class Meta:
        model = JumpHost
        exclude = ["id"]


class NodeSerializer(EndpointSerializer):
    cluster = by_name(Cluster.objects.all(), required=False, allow_null=True)

    class Meta:
        model = Node
        exclude = ["id"]


class EtcdMemberSerializer(serializers.ModelSerializer[EtcdMember]):
    node = serializers.CharField(source="node.name", allow_null=True)

    class Meta:
        model = EtcdMember
        exclude = ["id", "cluster"]


class ApiServerSerializer(serializers.Serializer[Any]):
    node = serializers.CharField()
    endpoints = serializers.ListField(
        child=serializers.CharField(),
        help_text="The etcd endpoints that the API server uses. Empty if its host could not be read.",
    )
    members = serializers.ListField(
        child=serializers.CharField(), help_text="The IDs of the etcd members behind those endpoints."
    )
    error = serializers.CharField(default="", help_text="Why the API server's host could not be read.")


class EtcdSerializer(serializers.ModelSerializer[EtcdCluster]):
    voters = serializers.IntegerField(
        source="quorum.voters", help_text="The number of voting members. Learners are not counted."
    )
    healthy = serializers.SerializerMethodField(
        help_text="The number of healthy voting members. Null if none could be read."
    )
    unknown = serializers.IntegerField(
        source="quorum.unknown", help_text="The number of voting members whose health could not be read."
    )
    has_quorum = serializers.SerializerMethodField(
        help_text="Whether etcd has a quorum. Null if too few voting members could be read to tell."
    )
    quorum = serializers.IntegerField(
        source="quorum.needed", help_text="The number of healthy voting members needed for a quorum."
    )
    failures_tolerated = serializers.SerializerMethodField(
        help_text="How many more members can fail without losing the quorum. "
        "A lower bound if any health is unknown, and null if `has_quorum` is null."
    )
    api_servers = ApiServerSerializer(many=True)
    findings = serializers.SerializerMethodField(help_text="Problems that need attention.")

    class Meta:
        model = EtcdCluster
        fields = [
            *("layout", "migrating_to", "virtual_ip", "voters", "healthy", "unknown", "quorum", "has_quorum"),
            *("failures_tolerated", "api_servers", "findings", "seen_at", "health_at", "error"),
        ]

    def get_healthy(self, etcd: EtcdCluster) -> int | None:
        return None if etcd.quorum.is_all_unknown else etcd.quorum.healthy

    def get_has_quorum(self, etcd: EtcdCluster) -> bool | None:
        return etcd.quorum.holds if etcd.quorum.is_known else None

    def get_failures_tolerated(self, etcd: EtcdCluster) -> int | None:
        return etcd.quorum.failures_tolerated if etcd.quorum.is_known else None

    def get_findings(self, etcd: EtcdCluster) -> list[str]:
        return [one["text"] for one in etcd.findings]


class ClusterSerializer(StrictSerializer, serializers.ModelSerializer[Cluster]):
    etcd = EtcdSerializer(read_only=True, allow_null=True)
    etcd_members = EtcdMemberSerializer(many=True, read_only=True)

    class Meta:
        model = Cluster
        exclude = ["id", "admin_certificate"]
        extra_kwargs = {"proxy_login": SECRET, "k3s_token": {"write_only": True}}


class AcceptHostKeySerializer(StrictSerializer):
    fingerprint = serializers.CharField(
        help_text="The new key's fingerprint: `SHA256:...`, or the whole line that `ssh-keygen -l` prints."
    )


class InventoryViewSet(viewsets.ModelViewSet[Any]):
    lookup_field = "name"
    per_cluster = False
    lookup_value_regex = NAME
    writes: Any = actions  # the module that provides `create`, `update` and `delete`
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]

    def perform_create(self, serializer: Any) -> None:
        model = serializer.Meta.model
        serializer.instance = self.writes.create(
            model, serializer.validated_data, actor=Actor.of(self.request)
        )

    def perform_update(self, serializer: Any) -> None:
        self.writes.update(serializer.instance, serializer.validated_data, actor=Actor.of(self.request))

    def perform_destroy(self, instance: Any) -> None:
        self.writes.delete(instance, actor=Actor.of(self.request))


class EndpointViewSet(InventoryViewSet):
    @extend_schema(request=AcceptHostKeySerializer)
    @action(detail=True, methods=["post"], url_path="accept-host-key")
    def accept_host_key(self, request: Request, name: str) -> Response:
        """Accept and pin the new host key that Nodeyard refused."""
        endpoint, body = self.get_object(), validated(AcceptHostKeySerializer, request)
        actions.accept_host_key(endpoint, body["fingerprint"], actor=Actor.of(request))
        return Response(self.get_serializer(endpoint).data)


class CredentialViewSet(InventoryViewSet):
    """SSH credentials. Their secrets are write-only."""

    queryset = Credential.objects.defer("private_key", "password", "sudo_password", "second_private_key")
    serializer_class = CredentialSerializer

    def get_queryset(self) -> QuerySet[Credential]:
        clusters = visible(Cluster.objects.only("name").order_by("name"), self.request.user)
        return super().get_queryset().prefetch_related(Prefetch("clusters", clusters))


class SecretViewSet(InventoryViewSet):
    """Values that a cluster's add-ons and scripts use by name. A value is write-only."""

    queryset = Secret.objects.select_related("cluster").defer("value", *cluster_secrets("cluster__"))
    serializer_class = SecretSerializer
    per_cluster = True
    filterset_fields = ["cluster__name"]


class ScriptViewSet(InventoryViewSet):
    """A cluster's own shell scripts, which run as root at fixed points of a node's life or on request."""

    queryset = Script.objects.select_related("cluster").defer(*cluster_secrets("cluster__"))
    serializer_class = ScriptSerializer
    per_cluster = True
    filterset_fields = ["cluster__name"]


class JumpHostViewSet(EndpointViewSet):
    """Jump hosts (bastions) through which Nodeyard reaches nodes."""

    queryset = JumpHost.objects.select_related("credential", "via")
    serializer_class = JumpHostSerializer


class NodeFilters(LiveStateFilters):
    class Meta:
        model = Node
        fields = ["cluster__name", "role", "mode", "state", "pool"]


class NodeViewSet(EndpointViewSet):
    """Machines that Nodeyard manages over SSH, each with its desired and last observed state."""

    queryset = Node.objects.select_related("cluster", "credential", "via").only(
        *(field.name for field in Node._meta.fields), "cluster__name", "credential__name", "via__name"
    )
    serializer_class = NodeSerializer
    per_cluster = True
    filterset_class = NodeFilters


class ClusterViewSet(InventoryViewSet):
    """Kubernetes clusters. The workflows `create-cluster` and `adopt` fill in the observed fields."""

    queryset = (
        Cluster.objects.select_related("etcd")
        .prefetch_related(Prefetch("etcd_members", MEMBERS))
        .defer(*cluster_secrets())
    )
    serializer_class = ClusterSerializer
    per_cluster = True
