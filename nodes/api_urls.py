from rest_framework.routers import SimpleRouter

from nodes import api

router = SimpleRouter()
router.register("clusters", api.ClusterViewSet)
router.register("credentials", api.CredentialViewSet)
router.register("jump-hosts", api.JumpHostViewSet)
router.register("nodes", api.NodeViewSet)
urlpatterns = router.urls
