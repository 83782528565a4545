from rest_framework.routers import SimpleRouter

from nodes import api
from nodes.hardware import api as hardware

router = SimpleRouter()
router.register("clusters", api.ClusterViewSet)
router.register("credentials", api.CredentialViewSet)
router.register("jump-hosts", api.JumpHostViewSet)
router.register("nodes", api.NodeViewSet)
router.register("stacks", hardware.StackViewSet)
router.register("hardware", hardware.HardwareViewSet)
router.register("templates", hardware.TemplateViewSet)
router.register("tinkerbell-workflows", hardware.TinkerbellWorkflowViewSet)
urlpatterns = router.urls
