from functools import partial

from django.urls import URLResolver, include, path, re_path

from controlplane.pages.errors import View
from nodes.hardware.models import Template, TinkerbellWorkflow
from nodes.models import SshEndpoint
from nodes.pages import bulk, hardware, imports, inventory
from nodes.pages.kinds import JUMP_HOST, SECRET, Kind

NAME = r"^(?P<name>[A-Za-z0-9][A-Za-z0-9._-]*)/"


def routes(kind: Kind, show: View, index: View | None = None, **more: View) -> URLResolver:
    """Return the routes of one kind of item. `more` adds views below an item's URL."""
    of_kind = {"kind": kind}
    patterns = [
        path("", index or partial(inventory.index, kind=kind), name="list"),
        path("-/add/", inventory.edit, of_kind, name="add"),  # no name starts with a hyphen
        re_path(f"{NAME}$", show, name="show"),
        re_path(f"{NAME}edit/$", inventory.edit, of_kind, name="edit"),
        re_path(f"{NAME}delete/$", inventory.delete, of_kind, name="delete"),
    ]
    if issubclass(kind.rows.model, SshEndpoint):
        patterns.append(re_path(f"{NAME}host-key/$", inventory.accept_host_key, of_kind, name="host-key"))
    if hasattr(kind.rows.model, "labels"):
        patterns.append(path("-/label/", bulk.label, of_kind, name="label-many"))
        patterns.append(path("-/delete/", bulk.delete, of_kind, name="delete-many"))
    patterns += [re_path(f"{NAME}{name}/$", view, name=name) for name, view in more.items()]
    return path(f"{kind.plural}/", include((patterns, kind.slug)))


# The other kinds' pages show runs or offer workflows, so `provisioning` adds their routes.
urlpatterns = [
    routes(SECRET, inventory.secret),
    routes(JUMP_HOST, inventory.jump_host),
    routes(hardware.STACK, hardware.stack, sync=hardware.sync),
    routes(hardware.TEMPLATE, hardware.template, text=partial(hardware.text, model=Template)),
    path("import/", imports.page, name="import"),
    path("export/inventory/", imports.export_inventory, name="export-inventory"),
    path("export/ansible/", imports.export_ansible, name="export-ansible"),
    path("tinkerbell-workflows/", hardware.workflows, name="tinkerbell-workflows"),
    re_path(
        f"^tinkerbell-workflows/{NAME[1:]}text/$",
        hardware.text,
        {"model": TinkerbellWorkflow},
        name="tinkerbell-workflow-text",
    ),
]
