"""The page that deletes an etcd snapshot."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.pages.errors import requires_role
from controlplane.pages.forms import PageForm, render_form
from nodes.pages.kinds import CLUSTER
from provisioning.snapshots import actions, store
from provisioning.snapshots.models import Snapshot

PAGE_TEXTS = {
    "noun": "snapshot",
    "on_delete": (
        "Nodeyard will delete the snapshot and its file, and cannot undo this. A bucket with versioning or "
        "Object Lock keeps the file's data until a lifecycle rule or the bucket's owner deletes it."
    ),
}


@requires_role(Role.ADMIN, per_cluster=True)
def delete(request: HttpRequest, name: str) -> HttpResponse:
    snapshot = get_object_or_404(visible(Snapshot.objects.all(), request.user), name=name)
    authorize(actor := Actor.of(request), Role.ADMIN, snapshot)
    form, back = PageForm(request), CLUSTER.url("show", snapshot.cluster.name)
    if form.is_valid():
        with form.showing_refusal():
            note = f" {store.VERSIONS_KEPT}" if actions.delete(snapshot, actor=actor) else ""
            messages.success(request, f"Deleted the snapshot {name}.{note}")
            return redirect(back)
    return render_form(request, "inventory/delete.html", form, kind=PAGE_TEXTS, item=snapshot, back=back)
