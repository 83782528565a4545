from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from nodes.api.inventory import NAME
from provisioning.api import applies, findings, kubeconfigs
from provisioning.api.runs import RunViewSet, WorkflowList
from provisioning.api.snapshots import SnapshotViewSet
from provisioning.api.subscriptions import NotificationViewSet, SubscriptionViewSet
from provisioning.api.triggers import DeliveryViewSet, TriggerViewSet

router = SimpleRouter()
router.register("runs", RunViewSet, basename="run")
router.register("snapshots", SnapshotViewSet)
router.register("drift", findings.DriftViewSet)
router.register("add-ons", findings.AddOnViewSet)
router.register("certificates", findings.CertificateViewSet)
router.register("schedules", findings.ScheduleViewSet)
router.register("triggers", TriggerViewSet)
router.register("deliveries", DeliveryViewSet)
router.register("subscriptions", SubscriptionViewSet)
router.register("notifications", NotificationViewSet)
urlpatterns = [
    path("workflows/", WorkflowList.as_view(), name="workflows"),
    path("applies/", applies.Applies.as_view(), name="applies"),
    path("applies/schema/", applies.FleetSchema.as_view(), name="fleet-schema"),
    re_path(f"^clusters/(?P<name>{NAME})/kubeconfig/$", kubeconfigs.Download.as_view(), name="kubeconfig"),
    *router.urls,
]
