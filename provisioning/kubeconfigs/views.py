"""The download, from a cluster's page and from the API."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request

from controlplane import downloads
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.api.renderers import AnyMediaType
from controlplane.errors import Refusal
from controlplane.pages.errors import needs, refused
from nodes.models import Cluster
from nodes.pages.kinds import CLUSTER
from provisioning.kubeconfigs import actions

PROBLEM = OpenApiResponse({"$ref": "#/components/schemas/ProblemDocument"}, "The cluster did not issue one.")


def _attachment(request: HttpRequest, cluster: Cluster) -> HttpResponse:
    return downloads.attachment(f"{cluster.name}.kubeconfig", actions.issue(cluster, actor=Actor.of(request)))


@require_POST
@needs(Role.ADMIN, per_cluster=True)
def download(request: HttpRequest, name: str) -> HttpResponse:
    try:
        return _attachment(request, CLUSTER.find(name, request.user))
    except Refusal as refusal:
        return refused(request, refusal, "No kubeconfig")


class Download(GenericAPIView[Cluster]):
    queryset = Cluster.objects.all()
    lookup_field = "name"
    renderer_classes = [AnyMediaType]
    http_method_names = ["get"]  # not HEAD, which would issue one too

    @extend_schema(responses={(200, downloads.YAML): str, (502, "application/problem+json"): PROBLEM})
    def get(self, request: Request, name: str) -> HttpResponse:
        """A new kubeconfig in your own name, for 8 hours. It needs the admin role, and is audited."""
        return _attachment(request, self.get_object())
