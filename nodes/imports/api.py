from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, views
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.actor import Actor
from controlplane.api.renderers import AnyMediaType
from controlplane.api.serializers import Strict, validated
from controlplane.downloads import YAML, attachment
from controlplane.errors import Refusal
from nodes import validators
from nodes.imports import actions, exports, formats, report
from nodes.imports.planning import Options
from nodes.imports.reading import ROLES

FORM_AROUND_THE_FILE = 64 * 1024


def _name(help_text: str) -> serializers.CharField:
    rules = [validators.validate_name]
    return serializers.CharField(required=False, max_length=320, validators=rules, help_text=help_text)


class ImportSerializer(Strict):
    file = serializers.FileField(allow_empty_file=True, help_text="Up to 20 MiB. Its format is recognised.")
    plan = serializers.BooleanField(default=False, help_text="Only say what would change.")
    cluster = _name("That its nodes are meant for. It is added if it is missing.")
    credential = _name("For hosts whose password the file does not give.")
    stack = _name("For hardware and templates; by default the default one.")
    digest = serializers.CharField(required=False, help_text="Of a plan: refuse unless it still holds.")


class ImportProblemSerializer(serializers.Serializer[Any]):
    line = serializers.IntegerField(allow_null=True)
    cause = serializers.CharField()
    remedy = serializers.CharField()
    is_warning = serializers.BooleanField(help_text="Any other problem stops the whole import.")


class ImportedSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(allow_blank=True)
    action = serializers.ChoiceField(["create", "update", "keep", "skip"])
    line = serializers.IntegerField(allow_null=True)
    changes = serializers.DictField(help_text="Of an update.")


class ImportedHostSerializer(ImportedSerializer):
    address = serializers.CharField(allow_null=True)
    port = serializers.IntegerField()
    via = serializers.CharField(allow_null=True)
    credential = serializers.CharField(allow_null=True, help_text="Null if it keeps its own.")


class ImportedNodeSerializer(ImportedHostSerializer):
    roles = serializers.ListField(child=serializers.ChoiceField(ROLES))
    cluster = serializers.CharField(allow_null=True)


class ImportedHardwareSerializer(ImportedSerializer):
    mac = serializers.CharField(allow_null=True)
    ip = serializers.CharField(allow_null=True)
    bmc = serializers.CharField(allow_null=True)


class ImportReportSerializer(serializers.Serializer[Any]):
    format = serializers.CharField(allow_null=True)
    changed = serializers.BooleanField()
    digest = serializers.CharField()
    problems = ImportProblemSerializer(many=True)
    nodes = ImportedNodeSerializer(many=True)
    hardware = ImportedHardwareSerializer(many=True)
    jump_hosts = ImportedHostSerializer(many=True)
    credentials = ImportedSerializer(many=True)
    clusters = ImportedSerializer(many=True)
    templates = ImportedSerializer(many=True)


class Import(views.APIView):
    parser_classes = [MultiPartParser]

    @extend_schema(request=ImportSerializer, responses=ImportReportSerializer)
    def post(self, request: Request) -> Response:
        """Bring in an inventory, all or nothing. A plan answers 200 even if it has `problems`."""
        formats.require_size(int(request.META.get("CONTENT_LENGTH") or 0) - FORM_AROUND_THE_FILE)
        body, actor = validated(ImportSerializer, request), Actor.of(request)
        data, is_plan, digest = body.pop("file").read(), body.pop("plan"), body.pop("digest", "")
        if is_plan:
            return Response(report.of(actions.preview(data, Options(**body), actor=actor)))
        plan = actions.apply(data, Options(**body), actor=actor, digest=digest)
        answer = report.of(plan)
        if error := next((one for one in plan.reading.problems if not one.is_warning), None):
            raise Refusal(
                f"Nothing was imported. {error}", error.remedy, field="file", problems=answer["problems"]
            )
        return Response(answer)


class ExportInventory(views.APIView):
    renderer_classes = [AnyMediaType]

    @extend_schema(responses={(200, YAML): dict})
    def get(self, request: Request) -> HttpResponse:
        """Clusters, credentials, jump hosts, nodes and entered hardware, without secrets. It imports back."""
        return attachment("inventory.yaml", exports.as_yaml(Actor.of(request).user))


class ExportAnsible(views.APIView):
    @extend_schema(responses=dict)
    def get(self, request: Request) -> Response:
        """The nodes, as an Ansible dynamic inventory prints them."""
        return Response(exports.for_ansible(Actor.of(request).user))
