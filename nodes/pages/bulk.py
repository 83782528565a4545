"""Sets labels on, or deletes, the nodes or machines that are selected in a list."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.pages.bulk import BulkAction, bulk_action_view
from controlplane.pages.errors import requires_role
from controlplane.pages.fields import LinesField, PairsField
from controlplane.pages.forms import PageForm
from controlplane.pages.lists import selected_rows
from controlplane.write_lock import begin_change
from nodes.pages.kinds import NODE, Kind

ABOUT_NODE_LABELS = "This updates only the inventory. To set the labels on the Nodes too, run `join` on them."


class LabelsForm(PageForm):
    add = PairsField(label="Labels to set", required=False, example="rack=a1")
    remove = LinesField(
        label="Labels to remove",
        required=False,
        example="retired",
        help_text="The keys of the labels to remove.",
    )


@requires_role(Role.ADMIN, per_cluster=True)
def label(request: HttpRequest, kind: Kind) -> HttpResponse:
    form = LabelsForm(request)

    def relabel(item: Any) -> None:
        begin_change(item)  # reload first, or a label that was set meanwhile would be lost
        kept = {key: value for key, value in item.labels.items() if key not in form.cleaned_data["remove"]}
        kind.writes.update(item, {"labels": kept | form.cleaned_data["add"]}, actor=Actor.of(request))

    about = ABOUT_NODE_LABELS if kind is NODE else kind.on_edit
    return _on_selected(request, kind, BulkAction("Set labels", about, relabel), form)


@requires_role(Role.ADMIN, per_cluster=True)
def delete(request: HttpRequest, kind: Kind) -> HttpResponse:
    action = BulkAction(
        "Delete",
        kind.on_delete,
        lambda item: kind.writes.delete(item, actor=Actor.of(request)),
        is_dangerous=True,
        warning="inventory/delete_warning.html",
    )
    return _on_selected(request, kind, action, PageForm(request))


def _on_selected(request: HttpRequest, kind: Kind, action: BulkAction, form: PageForm) -> HttpResponse:
    if not kind.per_cluster:
        authorize(Actor.of(request), Role.ADMIN)
    rows = selected_rows(request, kind.rows.model._default_manager.order_by("name"), kind.plural)
    return bulk_action_view(request, rows, action, form, kind.url("list"))
