from rest_framework import mixins, serializers, viewsets

from controlplane.accounts.actor import Actor
from controlplane.api.pagination import NewestFirst
from nodes.models import cluster_secrets
from provisioning.snapshots import actions
from provisioning.snapshots.models import Snapshot


class SnapshotSerializer(serializers.ModelSerializer[Snapshot]):
    cluster = serializers.CharField(source="cluster.name")

    class Meta:
        model = Snapshot
        fields = [
            *("name", "cluster", "reason", "run", "created_at"),
            *("revision", "etcd_version", "size", "sha256", "opened_at", "object_count"),
        ]


class SnapshotViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet[Snapshot]):
    """etcd snapshots, newest first. The API never returns a snapshot's content or its key."""

    queryset = Snapshot.objects.select_related("cluster").defer("key", *cluster_secrets("cluster__"))
    serializer_class = SnapshotSerializer
    pagination_class = NewestFirst
    per_cluster = True
    lookup_field = "name"
    lookup_value_regex = "[A-Za-z0-9._:+-]+"
    filterset_fields = ["cluster__name"]

    def perform_destroy(self, instance: Snapshot) -> None:
        actions.delete(instance, actor=Actor.of(self.request))
