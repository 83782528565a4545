"""The API of runs and workflows."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, views, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.api.audit import MomentFilter
from controlplane.api.guards import VisibleRowsFilter
from controlplane.api.pagination import NewestFirst
from controlplane.api.serializers import validated
from nodes.models import cluster_secrets
from provisioning.api import run_serializers
from provisioning.engine.models import Run
from provisioning.runs import actions, approvals, run_log
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import RunRequest

run_action_schema = extend_schema(request=None, responses={202: run_serializers.RunSerializer})


class RunFilters(filters.FilterSet):
    finished_after = MomentFilter("finished_at", "gt")

    class Meta:
        model = Run
        fields = ["workflow", "state", "plan", "node__name", "hardware__name", "cluster__name", "parent__id"]


class RunViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[Run]):
    """Runs and plans. A run is one execution of a workflow, and a plan previews a run's changes."""

    per_cluster = True
    pagination_class = NewestFirst
    lookup_value_regex = r"\d{1,18}"
    filterset_class = RunFilters
    filterset_fields = RunFilters.Meta.fields

    @property
    def write_role(self) -> Role:
        return Role.VIEWER if self.action == "create" else Role.OPERATOR

    def get_queryset(self) -> QuerySet[Run]:
        runs = Run.objects.select_related("node", "hardware", "cluster").defer(
            *cluster_secrets("cluster__"), "hardware__bmc_password"
        )
        return runs if self.action in ("list", "logs") else runs.prefetch_related("steps__attempts")

    def get_serializer_class(self) -> Any:
        return (
            run_serializers.RunSummarySerializer if self.action == "list" else run_serializers.RunSerializer
        )

    def _accepted(self, run: Run) -> Response:
        return Response(self.get_serializer(self.get_queryset().get(pk=run.pk)).data, status=202)

    @extend_schema(
        request=run_serializers.RunRequestSerializer,
        responses={202: run_serializers.RunSerializer},
        parameters=[
            OpenApiParameter(
                "Idempotency-Key",
                location="header",
                description="Repeating a request with the same key and user returns the same run.",
            )
        ],
    )
    def create(self, request: Request) -> Response:
        """Start a run of a workflow, or make a plan if `plan` is true."""
        body = validated(run_serializers.RunRequestSerializer, request)
        key = request.headers.get("Idempotency-Key", "")
        return self._accepted(actions.start(RunRequest(**body), actor=Actor.of(request), idempotency_key=key))

    @run_action_schema
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel a run. It stops at the next safe point, and runs its clean-up steps."""
        actions.cancel(run := self.get_object(), actor=Actor.of(request))
        return self._accepted(run)

    @run_action_schema
    @action(detail=True, methods=["post"])
    def pause(self, request: Request, pk: str) -> Response:
        """Pause a batch. Nodes that have started finish, and no more start until the batch is resumed."""
        actions.pause(run := self.get_object(), actor=Actor.of(request))
        return self._accepted(run)

    @run_action_schema
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, pk: str) -> Response:
        """Resume a failed or cancelled run from the step where it stopped, or resume a paused batch."""
        actions.resume(run := self.get_object(), actor=Actor.of(request))
        return self._accepted(run)

    @run_action_schema
    @action(detail=True, methods=["post"], url_path="override-window")
    def override_window(self, request: Request, pk: str) -> Response:
        """Let a run or a whole batch begin outside the cluster's maintenance windows. This is audited."""
        actions.override_window(run := self.get_object(), actor=Actor.of(request))
        return self._accepted(run)

    @extend_schema(request=None, responses=run_serializers.RunSerializer)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, pk: str) -> Response:
        """Approve another user's plan, in a cluster that requires a second person's approval."""
        approvals.approve(plan := self.get_object(), actor=Actor.of(request))
        return Response(self.get_serializer(plan).data)

    @extend_schema(request=None, responses=run_serializers.RunSerializer)
    @action(detail=True, methods=["post"])
    def decline(self, request: Request, pk: str) -> Response:
        """Decline a plan that needs approval. A declined plan can never be started."""
        approvals.decline(plan := self.get_object(), actor=Actor.of(request))
        return Response(self.get_serializer(plan).data)

    @extend_schema(request=None, responses=run_serializers.RunSerializer)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, pk: str) -> Response:
        """Withdraw your approval of a plan that has not been started."""
        approvals.withdraw(plan := self.get_object(), actor=Actor.of(request))
        return Response(self.get_serializer(plan).data)

    @extend_schema(
        request=run_serializers.RollbackRequestSerializer, responses={202: run_serializers.RunSerializer}
    )
    @action(detail=True, methods=["post"])
    def rollback(self, request: Request, pk: str) -> Response:
        """Start a new run that undoes this run's changes."""
        body = validated(run_serializers.RollbackRequestSerializer, request)
        return self._accepted(actions.rollback(self.get_object(), actor=Actor.of(request), **body))

    @extend_schema(responses=run_serializers.LogPageSerializer, parameters=[OpenApiParameter("after")])
    @action(detail=True, filter_backends=[VisibleRowsFilter], pagination_class=None)
    def logs(self, request: Request, pk: str) -> Response:
        """Read a run's log, starting at the cursor in `after`. A batch's log is that of its child runs."""
        # Load the run before its log. If the run has ended at this point, its whole log is stored.
        run = self.get_object()
        page = run_log.read(run, request.query_params.get("after", ""))
        next_url = replace_query_param(request.build_absolute_uri(), "after", page.cursor)
        body = {
            "results": page.chunks,
            "cursor": page.cursor,
            "next": next_url if page.has_more or not run.is_finished else None,
        }
        return Response(run_serializers.LogPageSerializer(body).data)


class WorkflowList(views.APIView):
    @extend_schema(responses=run_serializers.WorkflowListSerializer)
    def get(self, request: Request) -> Response:
        """List every workflow, with the schema of its parameters."""
        return Response(
            run_serializers.WorkflowListSerializer({"results": WORKFLOWS.values(), "next": None}).data
        )
