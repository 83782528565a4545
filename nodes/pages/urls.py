from functools import partial

from django.urls import URLResolver, include, path, re_path

from controlplane.pages.errors import View
from nodes.models import SshEndpoint
from nodes.pages import views
from nodes.pages.kinds import CLUSTER, CREDENTIAL, JUMP_HOST, Kind

NAME = r"^(?P<name>[A-Za-z0-9][A-Za-z0-9._-]*)/"


def routes(kind: Kind, show: View, index: View | None = None) -> URLResolver:
    of_kind = {"kind": kind}
    patterns = [
        path("", index or partial(views.index, kind=kind), name="list"),
        path("-/add/", views.edit, of_kind, name="add"),  # no name starts with a hyphen
        re_path(f"{NAME}$", show, name="show"),
        re_path(f"{NAME}edit/$", views.edit, of_kind, name="edit"),
        re_path(f"{NAME}delete/$", views.delete, of_kind, name="delete"),
    ]
    if issubclass(kind.rows.model, SshEndpoint):
        patterns.append(re_path(f"{NAME}host-key/$", views.accept_host_key, of_kind, name="host-key"))
    if kind is CLUSTER:
        patterns.append(re_path(f"{NAME}kubeconfig/$", views.download_kubeconfig, name="kubeconfig"))
    return path(f"{kind.slug}s/", include((patterns, kind.slug)))


# The pages of nodes and clusters show runs, so `provisioning` adds their routes.
urlpatterns = [routes(CREDENTIAL, views.credential), routes(JUMP_HOST, views.jump_host)]
