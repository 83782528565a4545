from django.urls import path
from rest_framework.routers import SimpleRouter

from provisioning.api.views import RunViewSet, WorkflowList

router = SimpleRouter()
router.register("runs", RunViewSet, basename="run")
urlpatterns = [path("workflows/", WorkflowList.as_view(), name="workflows"), *router.urls]
