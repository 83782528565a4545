from django.urls import include, path

from controlplane import probes

urlpatterns = [
    path("healthz", probes.healthz),
    path("api/v1/", include("controlplane.api.urls")),
    path("sign-in/<str:secret>/", probes.healthz, name="sign-in-link"),
]
