from django.urls import path
from rest_framework.routers import SimpleRouter

from provisioning.api.snapshots import SnapshotViewSet
from provisioning.api.views import RunViewSet, WorkflowList

router = SimpleRouter()
router.register("runs", RunViewSet, basename="run")
router.register("snapshots", SnapshotViewSet)
urlpatterns = [path("workflows/", WorkflowList.as_view(), name="workflows"), *router.urls]
