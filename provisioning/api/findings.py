from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.api.pagination import NewestFirst
from nodes.models import cluster_secrets
from provisioning.add_ons.models import InstalledAddOn
from provisioning.certificates.models import Certificate
from provisioning.drift import actions
from provisioning.drift.models import Drift
from provisioning.schedules.models import Schedule


class NodeFindingSerializer(serializers.ModelSerializer[Any]):
    cluster = serializers.CharField(source="cluster.name")
    node = serializers.CharField(
        source="node.name", allow_null=True, help_text="Null if this belongs to the cluster as a whole."
    )


class DriftSerializer(NodeFindingSerializer):
    class Meta:
        model = Drift
        fields = [
            *("id", "cluster", "node", "aspect", "title", "diff"),
            *("accepted", "found_at", "seen_at", "run"),
        ]


class CertificateSerializer(NodeFindingSerializer):
    class Meta:
        model = Certificate
        fields = ["cluster", "node", "name", "subject", "is_ca", "expires_at", "due_at", "seen_at"]


class ScheduleSerializer(serializers.ModelSerializer[Schedule]):
    cluster = serializers.CharField(source="cluster.name")
    problem = serializers.CharField(help_text="Empty unless the last scheduled run was missed or failed.")

    class Meta:
        model = Schedule
        fields = ["cluster", "workflow", "cron", "due_at", "last_run", "problem"]


class InstalledAddOnSerializer(serializers.ModelSerializer[InstalledAddOn]):
    cluster = serializers.CharField(source="cluster.name")
    pins = serializers.DictField(
        child=serializers.CharField(), help_text="The SHA-256 of each chart in use so far."
    )

    class Meta:
        model = InstalledAddOn
        fields = [
            "cluster",
            "name",
            "namespace",
            "version",
            "pins",
            "installed_at",
            "healthy",
            "problem",
            "seen_at",
        ]


class PerClusterListViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Any]):
    pagination_class = NewestFirst
    per_cluster = True


class DriftViewSet(PerClusterListViewSet):
    """Differences from the desired state that the last `check` found on nodes and clusters."""

    queryset = Drift.objects.select_related("cluster", "node").defer(*cluster_secrets("cluster__"))
    serializer_class = DriftSerializer
    filterset_fields = ["cluster__name", "node__name", "aspect", "accepted"]
    lookup_value_regex = "[0-9]{1,18}"
    write_role = Role.OPERATOR

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def unaccept(self, request: Request, pk: str) -> Response:
        """Report an accepted difference as drift again."""
        actions.unaccept(drift := self.get_object(), actor=Actor.of(request))
        return Response(self.get_serializer(drift).data)


class CertificateViewSet(PerClusterListViewSet):
    """Every tracked certificate and its expiry, as `check` last read it."""

    queryset = Certificate.objects.select_related("cluster", "node").defer(*cluster_secrets("cluster__"))
    serializer_class = CertificateSerializer
    filterset_fields = ["cluster__name", "node__name"]


class ScheduleViewSet(PerClusterListViewSet):
    """The state of each cluster's schedules. To change a schedule, edit the cluster's settings."""

    queryset = Schedule.objects.select_related("cluster", "last_run").defer(*cluster_secrets("cluster__"))
    serializer_class = ScheduleSerializer
    filterset_fields = ["cluster__name", "workflow"]


class AddOnViewSet(PerClusterListViewSet):
    """The add-ons that Nodeyard has installed. To change them, edit the cluster's `add_ons`."""

    queryset = InstalledAddOn.objects.select_related("cluster").defer(
        "secrets", *cluster_secrets("cluster__")
    )
    serializer_class = InstalledAddOnSerializer
    filterset_fields = ["cluster__name", "healthy"]
