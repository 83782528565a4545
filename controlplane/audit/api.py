from rest_framework import mixins, serializers, viewsets

from controlplane.api.pagination import NewestFirst
from controlplane.audit.models import AuditEvent


class AuditEventSerializer(serializers.ModelSerializer[AuditEvent]):
    class Meta:
        model = AuditEvent
        fields = "__all__"


class AuditViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[AuditEvent]):
    """Who did what, when and from where."""

    queryset = AuditEvent.objects.all()
    serializer_class = AuditEventSerializer
    pagination_class = NewestFirst
    filterset_fields = ["actor", "action", "target_type", "target_id", "target"]
