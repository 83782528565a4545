from django.urls import path
from rest_framework.routers import SimpleRouter

from nodes import api
from nodes.hardware import api as hardware
from nodes.imports import api as imports
from nodes.teams import api as teams

router = SimpleRouter()
router.register("clusters", api.ClusterViewSet)
router.register("credentials", api.CredentialViewSet)
router.register("jump-hosts", api.JumpHostViewSet)
router.register("nodes", api.NodeViewSet)
router.register("stacks", hardware.StackViewSet)
router.register("hardware", hardware.HardwareViewSet)
router.register("templates", hardware.TemplateViewSet)
router.register("tinkerbell-workflows", hardware.TinkerbellWorkflowViewSet)
router.register("users", teams.UserViewSet)
urlpatterns = [
    path("me/", teams.Me.as_view(), name="me"),
    path("imports/", imports.Import.as_view(), name="imports"),
    path("exports/inventory/", imports.ExportInventory.as_view(), name="export-inventory"),
    path("exports/ansible/", imports.ExportAnsible.as_view(), name="export-ansible"),
    *router.urls,
]
