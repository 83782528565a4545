from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.actor import Actor
from controlplane.api.pagination import NewestFirst
from controlplane.api.serializers import Strict, by_name, validated
from nodes import validators
from nodes.api import SECRET, InventoryViewSet
from nodes.models import Cluster, Credential, JumpHost
from provisioning.webhooks import actions, receiving
from provisioning.webhooks.models import Delivery, Notification, Subscription, Trigger

HIDDEN = ["secret", "former_secret"]
TRIGGERS = Trigger.objects.select_related("cluster", "credential", "via").defer(
    *HIDDEN, "cluster__admin_certificate", "credential__private_key", "credential__password"
)
SUBSCRIPTIONS = Subscription.objects.select_related("cluster").defer(
    *HIDDEN, "url", "cluster__admin_certificate"
)
DELIVERIES = Delivery.objects.select_related("trigger", "run").defer(
    "body", *(f"trigger__{name}" for name in HIDDEN)
)


class SecretHolderSerializer(Strict, serializers.ModelSerializer[Any]):
    cluster = by_name(Cluster.objects.all(), required=False, allow_null=True)
    secret = serializers.SerializerMethodField(help_text="Only in the answer that made it.")

    def get_secret(self, item: Trigger | Subscription) -> str:
        return item.secret if self.context["view"].action in ("create", "rotate") else ""

    def to_representation(self, instance: Any) -> dict[str, Any]:
        return {
            name: value
            for name, value in super().to_representation(instance).items()
            if name != "secret" or value
        }


class TriggerSerializer(SecretHolderSerializer):
    credential = by_name(Credential.objects.all())
    via = by_name(JumpHost.objects.all(), required=False, allow_null=True)
    networks = serializers.ListField(child=serializers.CharField(), help_text="CIDRs.")
    params = serializers.DictField(required=False)
    url = serializers.SerializerMethodField()

    class Meta:
        model = Trigger
        exclude = ["id", "former_secret"]

    def get_url(self, trigger: Trigger) -> str:
        return actions.url_of(trigger, self.get_secret(trigger))


class SubscriptionSerializer(SecretHolderSerializer):
    events = serializers.ListField(child=serializers.CharField(), required=False, allow_empty=False)

    class Meta:
        model = Subscription
        exclude = ["id", "former_secret"]
        extra_kwargs = {"url": SECRET}


class RotationSerializer(Strict):
    overlap_seconds = serializers.IntegerField(
        default=actions.OVERLAP_SECONDS,
        min_value=0,
        max_value=actions.MAX_SECONDS,
        help_text="For the old secret.",
    )


class TokenSerializer(Strict):
    name = serializers.CharField(
        required=False, write_only=True, max_length=320, validators=[validators.validate_name]
    )
    address = serializers.CharField(required=False, write_only=True)
    seconds = serializers.IntegerField(
        required=False, write_only=True, min_value=1, max_value=actions.MAX_SECONDS
    )
    url = serializers.CharField(read_only=True)


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    trigger = serializers.CharField(source="trigger.name", allow_null=True)
    plan = serializers.BooleanField(source="became_a_plan", help_text="Its run is only a plan.")

    class Meta:
        model = Delivery
        exclude = ["token", "key", "digest", "body"]


class NotificationSerializer(serializers.ModelSerializer[Notification]):
    subscription = serializers.CharField(source="subscription.name")
    state = serializers.CharField()

    class Meta:
        model = Notification
        exclude = ["data"]


class SecretHolderViewSet(InventoryViewSet):
    writes = actions

    @extend_schema(request=RotationSerializer)
    @action(detail=True, methods=["post"])
    def rotate(self, request: Request, name: str) -> Response:
        """Make a new secret. The old one stays good for a while."""
        actions.rotate(
            item := self.get_object(), actor=Actor.of(request), **validated(RotationSerializer, request)
        )
        return Response(self.get_serializer(item).data)


class TriggerViewSet(SecretHolderViewSet):
    """Webhooks in. Each starts one workflow, in one cluster, with one credential, in its networks."""

    queryset = TRIGGERS
    serializer_class = TriggerSerializer

    @extend_schema(request=TokenSerializer, responses={201: TokenSerializer})
    @action(detail=True, methods=["post"])
    def tokens(self, request: Request, name: str) -> Response:
        """A URL that is good for one call, and may be bound to a name and an address."""
        url = actions.issue_token(
            self.get_object(), actor=Actor.of(request), **validated(TokenSerializer, request)
        )
        return Response({"url": url}, status=201)


class SubscriptionViewSet(SecretHolderViewSet):
    """Webhooks out."""

    queryset = SUBSCRIPTIONS
    serializer_class = SubscriptionSerializer

    @extend_schema(request=None, responses={202: NotificationSerializer})
    @action(detail=True, methods=["post"])
    def test(self, request: Request, name: str) -> Response:
        """Send it an event of the type `test`."""
        notification = actions.send_test(self.get_object(), actor=Actor.of(request))
        return Response(NotificationSerializer(notification).data, status=202)


class DeliveryViewSet(viewsets.ReadOnlyModelViewSet[Delivery]):
    """Calls that came in, newest first, without their bodies."""

    queryset = DELIVERIES
    serializer_class = DeliverySerializer
    pagination_class = NewestFirst
    lookup_value_regex = r"\d{1,18}"
    filterset_fields = ["trigger__name", "verdict", "run__id"]

    @extend_schema(request=None, responses={201: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def replay(self, request: Request, pk: str) -> Response:
        """Judge a verified delivery again, as a new one. It may start another run.

        For a destructive workflow that run is a plan, which is then started with `from_plan`.
        """
        delivery = receiving.replay(self.get_object(), actor=Actor.of(request))
        return Response(self.get_serializer(delivery).data, status=201)


class NotificationViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[Notification]):
    """Events that were sent out, or are to be, newest first."""

    queryset = Notification.objects.select_related("subscription").defer(
        *(f"subscription__{name}" for name in (*HIDDEN, "url"))
    )
    serializer_class = NotificationSerializer
    pagination_class = NewestFirst
    filterset_fields = ["subscription__name", "event"]
