from django.urls import path, re_path

from nodes.pages.kinds import CLUSTER, NODE
from nodes.pages.urls import routes
from provisioning.pages import inventory, overview, runs, starting

RUN = r"^runs/(?P<pk>[0-9]{1,18})/"

urlpatterns = [
    path("", overview.overview, name="overview"),
    routes(NODE, inventory.node, inventory.nodes),
    routes(CLUSTER, inventory.cluster),
    path("runs/", runs.index, name="runs"),
    path("runs/new/", starting.new, name="run-new"),
    re_path(f"{RUN}$", runs.show, name="run"),
    re_path(f"{RUN}updates/$", runs.updates, name="run-updates"),
    re_path(f"{RUN}start/$", starting.from_plan, name="run-from-plan"),
    re_path(f"{RUN}(?P<verb>cancel|pause|resume|rollback)/$", runs.steer, name="run-steer"),
]
