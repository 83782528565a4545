from functools import partial

from django.urls import path, re_path

from nodes.pages.accepting import accept
from nodes.pages.hardware import MACHINE
from nodes.pages.kinds import CLUSTER, CREDENTIAL, NODE, SCRIPT
from nodes.pages.urls import routes
from provisioning.pages import (
    credentials,
    drift,
    inventory,
    overview,
    runs,
    schedules,
    site_scripts,
    snapshots,
    starting,
    webhooks,
)
from provisioning.pages.kubeconfigs import download

RUN = r"^runs/(?P<pk>[0-9]{1,18})/"

urlpatterns = [
    path("", overview.overview, name="overview"),
    routes(NODE, inventory.node, inventory.nodes),
    routes(
        CLUSTER,
        inventory.cluster,
        inventory.clusters,
        kubeconfig=download,
        schedules=schedules.decide,
    ),
    routes(CREDENTIAL, credentials.show),
    routes(SCRIPT, site_scripts.show),
    routes(MACHINE, inventory.machine, inventory.machines, accept=accept),
    routes(
        webhooks.TRIGGER,
        webhooks.trigger,
        rotate=partial(webhooks.rotate, kind=webhooks.TRIGGER),
        token=webhooks.token,
    ),
    routes(
        webhooks.SUBSCRIPTION,
        webhooks.subscription,
        rotate=partial(webhooks.rotate, kind=webhooks.SUBSCRIPTION),
        test=webhooks.send_test,
    ),
    re_path(r"^snapshots/(?P<name>[A-Za-z0-9._:+-]+)/delete/$", snapshots.delete, name="snapshot-delete"),
    re_path(r"^drift/(?P<pk>[0-9]{1,18})/unaccept/$", drift.unaccept, name="drift-unaccept"),
    path("deliveries/", webhooks.deliveries, name="deliveries"),
    re_path(r"^deliveries/(?P<pk>[0-9]{1,18})/replay/$", webhooks.replay, name="delivery-replay"),
    path("runs/", runs.index, name="runs"),
    path("runs/new/", starting.new, name="run-new"),
    path("runs/new/clusters/", starting.on_clusters, name="run-on-clusters"),
    re_path("^runs/-/(?P<verb>cancel|resume)/$", runs.steer_many, name="run-steer-many"),
    re_path(f"{RUN}log/$", runs.log, name="run-log"),
    re_path(f"{RUN}$", runs.show, name="run"),
    re_path(f"{RUN}updates/$", runs.updates, name="run-updates"),
    re_path(f"{RUN}start/$", starting.from_plan, name="run-from-plan"),
    re_path(
        f"{RUN}(?P<verb>approve|decline|withdraw|cancel|pause|resume|override-window|rollback)/$",
        runs.steer,
        name="run-steer",
    ),
]
