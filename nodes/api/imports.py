import io
from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, views
from rest_framework.exceptions import ParseError
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.actor import Actor
from controlplane.api.parsing import LimitedJSONParser
from controlplane.api.renderers import AnyMediaType
from controlplane.api.serializers import StrictSerializer, validated
from controlplane.downloads import YAML, attachment
from controlplane.errors import Refusal
from nodes import validators
from nodes.imports import actions, exports, limits, report
from nodes.imports.mapping import CHOICES, MAX_ANSWERS, SHEET, Mapping
from nodes.imports.planning import Options
from nodes.imports.roles import ROLES

FORM_OVERHEAD = 64 * 1024


def _name(help_text: str) -> serializers.CharField:
    rules = [validators.validate_name]
    return serializers.CharField(required=False, max_length=320, validators=rules, help_text=help_text)


class MappingSerializer(StrictSerializer):
    groups = serializers.DictField(required=False)
    columns = serializers.DictField(required=False)
    roles = serializers.DictField(required=False)
    sheet = serializers.CharField(required=False, max_length=200, trim_whitespace=False)


class ImportSerializer(StrictSerializer):
    file = serializers.FileField(
        allow_empty_file=True,
        help_text="The file to import, up to 20 MiB. The format is detected from the content.",
    )
    plan = serializers.BooleanField(
        default=False, help_text="Preview the changes without importing anything."
    )
    cluster = _name("The cluster to assign the imported nodes to. It is created if it does not exist.")
    credential = _name("The credential for hosts that have no password in the file.")
    stack = _name(
        "The Tinkerbell stack for imported hardware and templates. If omitted, the default stack is used."
    )
    digest = serializers.CharField(
        required=False,
        help_text="The `digest` of a preview. The import is refused if its changes differ from that preview.",
    )
    mapping = serializers.CharField(
        required=False,
        max_length=FORM_OVERHEAD,
        help_text='Answers to `questions`, as JSON: {"groups": {GROUP: ROLE}, "columns": {HEADING: FIELD}, '
        '"roles": {WORD: ROLE}, "sheet": NAME}. Each key is optional.',
    )

    def validate_mapping(self, text: str) -> Mapping:
        try:
            document = LimitedJSONParser().parse(io.BytesIO(text.encode()))
        except (ParseError, Refusal):
            example = '{"groups": {"primary": "control-plane"}}'
            raise serializers.ValidationError(f"Provide a JSON object, such as {example}.") from None
        for kind, choices in CHOICES.items():
            _require_choices(kind, document.get(kind), choices)
        given = MappingSerializer(data=document)
        given.is_valid(raise_exception=True)
        return Mapping(**given.validated_data)


def _require_choices(kind: str, answers: object, choices: tuple[str, ...]) -> None:
    if not isinstance(answers, dict):
        return
    if len(answers) > MAX_ANSWERS:
        raise serializers.ValidationError(f"A mapping can have up to {MAX_ANSWERS} {kind}.")
    for name, answer in answers.items():
        if answer not in choices:
            cause = f"{answer!r:.80} is not a valid answer for the {kind.removesuffix('s')} {name!r:.80}."
            raise serializers.ValidationError(f"{cause} Use one of: {', '.join(choices)}.")


class ImportProblemSerializer(serializers.Serializer[Any]):
    line = serializers.IntegerField(allow_null=True)
    cause = serializers.CharField()
    remedy = serializers.CharField()
    is_warning = serializers.BooleanField(
        help_text="True for a warning. Any other problem stops the whole import."
    )
    is_question = serializers.BooleanField(
        help_text="True if the problem is an unanswered entry of `questions`."
    )


class ImportQuestionSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(
        help_text=f"The key in `mapping` that takes the answer: {', '.join((*CHOICES, SHEET))}."
    )
    name = serializers.CharField(
        allow_blank=True, help_text="The group, column heading or role value that the question is about."
    )
    text = serializers.CharField()
    line = serializers.IntegerField(allow_null=True)
    choices = serializers.ListField(child=serializers.CharField())
    answer = serializers.CharField(
        allow_null=True,
        help_text="The answer in use. Null means that the question is unanswered, which stops the import.",
    )
    suggestion = serializers.CharField(allow_null=True)
    examples = serializers.ListField(child=serializers.CharField())


class ImportedSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(allow_blank=True)
    action = serializers.ChoiceField(["create", "update", "keep", "skip"])
    line = serializers.IntegerField(allow_null=True)
    values = serializers.DictField(help_text="The field values of a new item.")
    before = serializers.DictField(help_text="The old values of an update.")
    changes = serializers.DictField(help_text="The new values of an update.")
    refused = serializers.DictField(
        help_text="Values from the file that are not imported. A warning in `problems` explains each."
    )
    reason = serializers.CharField(allow_null=True, help_text="Why the item is skipped.")


class ImportedHostSerializer(ImportedSerializer):
    address = serializers.CharField(allow_null=True)
    port = serializers.IntegerField()
    via = serializers.CharField(allow_null=True)
    credential = serializers.CharField(
        allow_null=True, help_text="The credential to assign. Null if the host keeps its current credential."
    )


class ImportedNodeSerializer(ImportedHostSerializer):
    roles = serializers.ListField(child=serializers.ChoiceField(ROLES))
    cluster = serializers.CharField(allow_null=True)


class ImportedHardwareSerializer(ImportedSerializer):
    mac = serializers.CharField(allow_null=True)
    ip = serializers.CharField(allow_null=True)
    bmc = serializers.CharField(allow_null=True)


class ImportReportSerializer(serializers.Serializer[Any]):
    format = serializers.CharField(allow_null=True)
    encoding = serializers.CharField(allow_null=True)
    changed = serializers.BooleanField()
    digest = serializers.CharField()
    problems = ImportProblemSerializer(many=True)
    questions = ImportQuestionSerializer(many=True)
    nodes = ImportedNodeSerializer(many=True)
    hardware = ImportedHardwareSerializer(many=True)
    jump_hosts = ImportedHostSerializer(many=True)
    credentials = ImportedSerializer(many=True)
    clusters = ImportedSerializer(many=True)
    templates = ImportedSerializer(many=True)
    scripts = ImportedSerializer(many=True)


class Import(views.APIView):
    parser_classes = [MultiPartParser]

    @extend_schema(request=ImportSerializer, responses=ImportReportSerializer)
    def post(self, request: Request) -> Response:
        """Import an inventory file. Either everything is imported or nothing is.

        With `plan`, the status is 200 even if the report has `problems`.
        """
        limits.require_size(int(request.META.get("CONTENT_LENGTH") or 0) - FORM_OVERHEAD)
        body, actor = validated(ImportSerializer, request), Actor.of(request)
        data, is_plan, digest = body.pop("file").read(), body.pop("plan"), body.pop("digest", "")
        mapping = body.pop("mapping", None) or Mapping()
        if is_plan:
            return Response(report.of(actions.preview(data, Options(**body), mapping, actor=actor)))
        answer = report.of(actions.apply(data, Options(**body), mapping, actor=actor, digest=digest))
        if error := next((one for one in answer["problems"] if not one["is_warning"]), None):
            where = f"Line {error['line']}: " if error["line"] else ""
            raise Refusal(
                f"Nothing was imported. {where}{error['cause']}",
                error["remedy"],
                field="mapping" if error["is_question"] else "file",
                problems=answer["problems"],
                questions=answer["questions"],
            )
        return Response(answer)


class ExportInventory(views.APIView):
    renderer_classes = [AnyMediaType]

    @extend_schema(responses={(200, YAML): dict})
    def get(self, request: Request) -> HttpResponse:
        """Export the inventory as YAML that can be imported again.

        It contains clusters, credentials, jump hosts, nodes and the hardware added in Nodeyard, but no
        secrets.
        """
        return attachment("inventory.yaml", exports.as_yaml(Actor.of(request).user))


class ExportAnsible(views.APIView):
    @extend_schema(responses=dict)
    def get(self, request: Request) -> Response:
        """Export the nodes in the JSON format of an Ansible dynamic inventory."""
        return Response(exports.for_ansible(Actor.of(request).user))
