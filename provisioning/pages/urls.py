from functools import partial

from django.urls import path, re_path

from nodes.hardware.pages import MACHINE
from nodes.pages.kinds import CLUSTER, NODE
from nodes.pages.urls import routes
from nodes.pages.views import download_kubeconfig
from provisioning.pages import inventory, overview, runs, starting
from provisioning.webhooks import pages as hooks

RUN = r"^runs/(?P<pk>[0-9]{1,18})/"

urlpatterns = [
    path("", overview.overview, name="overview"),
    routes(NODE, inventory.node, inventory.nodes),
    routes(CLUSTER, inventory.cluster, kubeconfig=download_kubeconfig),
    routes(MACHINE, inventory.machine, inventory.machines),
    routes(hooks.TRIGGER, hooks.trigger, rotate=partial(hooks.rotate, kind=hooks.TRIGGER), token=hooks.token),
    routes(
        hooks.SUBSCRIPTION,
        hooks.subscription,
        rotate=partial(hooks.rotate, kind=hooks.SUBSCRIPTION),
        test=hooks.send_test,
    ),
    path("deliveries/", hooks.deliveries, name="deliveries"),
    re_path(r"^deliveries/(?P<pk>[0-9]{1,18})/replay/$", hooks.replay, name="delivery-replay"),
    path("runs/", runs.index, name="runs"),
    path("runs/new/", starting.new, name="run-new"),
    re_path(f"{RUN}$", runs.show, name="run"),
    re_path(f"{RUN}updates/$", runs.updates, name="run-updates"),
    re_path(f"{RUN}start/$", starting.from_plan, name="run-from-plan"),
    re_path(f"{RUN}(?P<verb>cancel|pause|resume|rollback)/$", runs.steer, name="run-steer"),
]
