from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from controlplane.api.fallback import add_slash
from controlplane.audit.api import AuditViewSet

app_name = "api"
urlpatterns = [
    path("schema/", SpectacularJSONAPIView.as_view(), name="schema"),
    path("audit/", AuditViewSet.as_view({"get": "list"}), name="audit"),
    path("", include("nodes.api_urls")),
    path("", include("provisioning.api.urls")),
    re_path(r"^.*[^/]\Z", add_slash),
]
