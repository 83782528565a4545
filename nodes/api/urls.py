from django.urls import path
from rest_framework.routers import SimpleRouter

from nodes.api import hardware, imports, inventory, schema  # noqa: F401
from nodes.api import users as teams

router = SimpleRouter()
router.register("clusters", inventory.ClusterViewSet)
router.register("credentials", inventory.CredentialViewSet)
router.register("jump-hosts", inventory.JumpHostViewSet)
router.register("nodes", inventory.NodeViewSet)
router.register("scripts", inventory.ScriptViewSet)
router.register("secrets", inventory.SecretViewSet)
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
