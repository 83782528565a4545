"""The API routes of the fleet file."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, views
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.api.serializers import StrictSerializer, validated
from nodes.api.imports import FORM_OVERHEAD
from nodes.imports import limits
from provisioning.api.run_serializers import RunSerializer
from provisioning.fleet import actions, schema


class ApplySerializer(StrictSerializer):
    file = serializers.FileField(
        allow_empty_file=True,
        help_text="The fleet file. Repeat this field for each file of a folder, up to 20 MiB in total.",
    )
    plan = serializers.BooleanField(default=False, help_text="Only list the changes. A viewer may do this.")
    prune = serializers.BooleanField(
        default=False, help_text="Also remove what the file owns and no longer lists."
    )
    max_removals = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=limits.MAX_HOSTS,
        help_text="How many nodes `prune` may remove.",
    )
    timeout = serializers.IntegerField(required=False, help_text="The time limit for each wait, in seconds.")


class Applies(views.APIView):
    parser_classes = [MultiPartParser]
    write_role, per_cluster = Role.VIEWER, True

    @extend_schema(request=ApplySerializer, responses={202: RunSerializer})
    def post(self, request: Request) -> Response:
        """Apply a fleet file, or make its plan. To start the plan, send its ID to `runs/` as `from_plan`.

        If the file has errors, the response's `problems` has the file, the line and the field of each.
        """
        limits.require_size(int(request.META.get("CONTENT_LENGTH") or 0) - FORM_OVERHEAD)
        body = validated(ApplySerializer, request)
        del body["file"]
        files = [(str(upload.name), upload.read()) for upload in request.FILES.getlist("file")]
        is_plan = body.pop("plan")
        return Response(
            RunSerializer(actions.apply(files, body, actor=Actor.of(request), plan=is_plan)).data, status=202
        )


class FleetSchema(views.APIView):
    @extend_schema(responses=dict)
    def get(self, request: Request) -> Response:
        """Get the JSON Schema of a fleet file, for an editor."""
        return Response(schema.of_file())
