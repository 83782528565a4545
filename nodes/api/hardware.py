from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.api.renderers import AnyMediaType
from controlplane.api.serializers import ActionValidatedSerializer, StrictSerializer, by_name, validated
from controlplane.downloads import YAML, attachment
from nodes.api.inventory import NAME, SECRET, InventoryViewSet
from nodes.hardware import accepting, actions, lookup
from nodes.hardware.models import Hardware, Stack, Template, TinkerbellWorkflow
from nodes.models import Credential, JumpHost

HARDWARE = Hardware.objects.select_related("stack", "node").defer("stack__access", "bmc_password")
TEMPLATES = Template.objects.select_related("stack").defer("stack__access", "data")
WORKFLOWS = TinkerbellWorkflow.objects.select_related("stack").defer("stack__access", "rendered")


class StackSerializer(StrictSerializer, serializers.ModelSerializer[Stack]):
    kubeconfig = serializers.CharField(
        write_only=True, help_text="The stack's kubeconfig, with all certificates and keys embedded."
    )
    is_default = serializers.BooleanField(required=False)
    credential = by_name(Credential.objects.all(), required=False, allow_null=True)
    via = by_name(JumpHost.objects.all(), required=False, allow_null=True)

    class Meta:
        model = Stack
        exclude = ["id", "access", "sync_due_at", "sync_held_until"]


class PushableSerializer(ActionValidatedSerializer):
    stack = by_name(Stack.objects.all(), required=False)
    is_pushed = serializers.BooleanField(
        read_only=True, help_text="Whether the latest edit has been pushed to the stack."
    )


class HardwareSerializer(PushableSerializer):
    node = serializers.CharField(source="node.name", read_only=True, allow_null=True)
    state = serializers.CharField(read_only=True)
    confirm = serializers.CharField(
        required=False,
        write_only=True,
        help_text="The machine's name. Required to confirm an edit that changes the DHCP record of a "
        "machine that may be running.",
    )

    class Meta:
        model = Hardware
        exclude = [
            "id",
            "made_node",
            "mark",
            "edition",
            "pushed_edition",
            "attributes_digest",
            "data_of_cluster",
        ]
        extra_kwargs = {"bmc_password": SECRET}


class AcceptSerializer(ActionValidatedSerializer):
    name = serializers.CharField(required=False, help_text="A new name, which is also the hostname.")
    ip = serializers.CharField(help_text=accepting.OF_BOOT_INTERFACE["ip"][1])
    gateway = serializers.CharField(required=False, allow_blank=True)
    name_servers = serializers.ListField(child=serializers.CharField(), required=False, max_length=10)
    vlan_id = serializers.CharField(required=False, allow_blank=True)
    confirm = serializers.CharField(
        required=False, help_text="The machine's current name. Required if a node already has the address."
    )

    class Meta:
        model = Hardware
        fields = [*accepting.OF_BOOT_INTERFACE, *accepting.OF_MACHINE]
        extra_kwargs = {"bmc_password": SECRET}


class TemplateSerializer(PushableSerializer):
    class Meta:
        model = Template
        exclude = ["id", "mark", "edition", "pushed_edition"]
        extra_kwargs = {"data": SECRET}


class TinkerbellWorkflowSerializer(serializers.ModelSerializer[TinkerbellWorkflow]):
    stack = serializers.CharField(source="stack.name")

    class Meta:
        model = TinkerbellWorkflow
        exclude = ["id", "origin", "rendered"]


class HardwareFilters(filters.FilterSet):
    id = filters.CharFilter(method="unfiltered", help_text="The machine's instance ID, agent ID or UID.")
    ip = filters.CharFilter(method="unfiltered")
    mac = filters.CharFilter(method="unfiltered", help_text="A MAC address in any common notation.")
    state = filters.ChoiceFilter(
        choices=[(name, name) for name in lookup.STATES],
        method=lambda rows, _, state: rows.filter(lookup.STATES[state]),
    )
    selector = filters.CharFilter(
        method=lambda rows, _, text: lookup.selected(rows, text),
        max_length=500,
        help_text="A selector of labels and facts, such as rack=a1,facts/memory-gb>=64.",
    )

    class Meta:
        model = Hardware
        fields = ["stack__name", "origin"]

    def unfiltered(self, machines: QuerySet[Hardware], *_: str) -> QuerySet[Hardware]:
        return machines

    def filter_queryset(self, queryset: QuerySet[Hardware]) -> QuerySet[Hardware]:
        given = {name: self.form.cleaned_data[name] for name in lookup.SELECTORS}
        return lookup.matching(super().filter_queryset(queryset), **given)


class Downloadable(viewsets.GenericViewSet[Any]):
    @extend_schema(responses={(200, YAML): str})
    @action(detail=True, renderer_classes=[AnyMediaType], http_method_names=["get"])
    def text(self, request: Request, name: str) -> HttpResponse:
        """Download the YAML. It may contain secrets, so this needs the admin role and is audited."""
        item = self.get_object()
        return attachment(f"{item}.yaml", actions.reveal(item, actor=Actor.of(request)))


class StackViewSet(InventoryViewSet):
    """Tinkerbell stacks. A stack is a Tinkerbell installation: a Kubernetes API server and a namespace."""

    writes = actions
    queryset = Stack.objects.select_related("credential", "via").defer("access")
    serializer_class = StackSerializer
    write_role = Role.ADMIN

    @extend_schema(request=None, responses={202: StackSerializer})
    @action(detail=True, methods=["post"], write_role=Role.OPERATOR)
    def sync(self, request: Request, name: str) -> Response:
        """Request an immediate sync with the stack. The result appears in `synced_at` or `problem`."""
        actions.sync(stack := self.get_object(), actor=Actor.of(request))
        return Response(self.get_serializer(stack).data, status=202)


class HardwareViewSet(InventoryViewSet):
    """Machines that Tinkerbell can install.

    Machines added in Nodeyard are pushed to their stack. Machines mirrored from a stack are read-only.
    """

    writes = actions
    queryset = HARDWARE
    serializer_class = HardwareSerializer
    filterset_class = HardwareFilters

    @extend_schema(request=AcceptSerializer, responses=HardwareSerializer)
    @action(detail=True, methods=["post"])
    def accept(self, request: Request, name: str) -> Response:
        """Accept a pending machine that Tinkerbell has discovered, by giving it an address and a BMC."""
        machine = accepting.accept(
            self.get_object(), validated(AcceptSerializer, request), actor=Actor.of(request)
        )
        return Response(self.get_serializer(machine).data)


class TemplateViewSet(Downloadable, InventoryViewSet):
    """Tinkerbell Templates.

    Templates added in Nodeyard are pushed to their stack. Templates mirrored from a stack are read-only.
    """

    writes = actions
    queryset = TEMPLATES
    serializer_class = TemplateSerializer
    filterset_fields = ["stack__name", "origin"]


class TinkerbellWorkflowViewSet(Downloadable, viewsets.ReadOnlyModelViewSet[TinkerbellWorkflow]):
    """Tinkerbell Workflows, as of the last sync."""

    lookup_field, lookup_value_regex = "name", NAME
    queryset = WORKFLOWS
    serializer_class = TinkerbellWorkflowSerializer
    filterset_fields = ["stack__name", "hardware_name", "state"]
