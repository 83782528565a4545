from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from nodes.api import NAME
from provisioning.api.snapshots import SnapshotViewSet
from provisioning.api.views import RunViewSet, WorkflowList
from provisioning.kubeconfigs import views as kubeconfigs
from provisioning.watch import api as watch
from provisioning.webhooks import api as webhooks

router = SimpleRouter()
router.register("runs", RunViewSet, basename="run")
router.register("snapshots", SnapshotViewSet)
router.register("drift", watch.DriftViewSet)
router.register("certificates", watch.CertificateViewSet)
router.register("schedules", watch.ScheduleViewSet)
router.register("triggers", webhooks.TriggerViewSet)
router.register("deliveries", webhooks.DeliveryViewSet)
router.register("subscriptions", webhooks.SubscriptionViewSet)
router.register("notifications", webhooks.NotificationViewSet)
urlpatterns = [
    path("workflows/", WorkflowList.as_view(), name="workflows"),
    re_path(f"^clusters/(?P<name>{NAME})/kubeconfig/$", kubeconfigs.Download.as_view(), name="kubeconfig"),
    *router.urls,
]
