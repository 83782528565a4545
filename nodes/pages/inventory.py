from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_safe

from controlplane.accounts.access import has_role_on, visible
from controlplane.accounts.actor import Actor, authorize, authorize_anywhere
from controlplane.accounts.models import Role, User
from controlplane.pages import spreadsheets
from controlplane.pages.audit import history_of
from controlplane.pages.errors import refused, requires_role
from controlplane.pages.forms import PageForm, render_form
from controlplane.pages.lists import listing, page_of
from nodes import actions
from nodes.add_ons import AddOn
from nodes.hardware.models import StackObject
from nodes.named import Named
from nodes.pages.forms import HostKeyForm
from nodes.pages.kinds import JUMP_HOST, NODE, SECRET, Kind


def may_change(request: HttpRequest, kind: Kind, item: Named | None = None) -> bool:
    """Return whether to offer editing the item, or adding one. The action itself enforces the permission."""
    user = request.user
    assert isinstance(user, User)
    if item and kind.per_cluster:
        return has_role_on(user, Role.ADMIN, item)
    return user.has_role_somewhere(Role.ADMIN) if kind.is_added_per_cluster else user.has_role(Role.ADMIN)


def _to_change(request: HttpRequest, kind: Kind, name: str) -> Any:
    """Authorize the user, and return the named item, or a new item if there is no name."""
    admin_anywhere = kind.per_cluster if name else kind.is_added_per_cluster
    (authorize_anywhere if admin_anywhere else authorize)(Actor.of(request), Role.ADMIN)
    if not name:
        return kind.rows.model()
    authorize(Actor.of(request), Role.ADMIN, item := kind.find(name, request.user))
    return item


def render_list(request: HttpRequest, kind: Kind, **context: Any) -> HttpResponseBase:
    context |= listing(request, kind.filters, kind.rows.order_by("name"))
    if kind.columns and spreadsheets.is_wanted(request):
        return spreadsheets.export(request, kind.plural, context["rows"], kind.columns)
    context["may_add"] = may_change(request, kind)
    return render(request, f"inventory/{kind.slug}-list.html", {"kind": kind, **context})


def render_item(request: HttpRequest, kind: Kind, item: Named, **context: object) -> HttpResponse:
    context |= {"kind": kind, "item": item, "history": history_of(item, request.user)}
    context["may_edit"] = may_change(request, kind, item)
    return render(request, f"inventory/{kind.slug}.html", context)


@require_safe
def index(request: HttpRequest, kind: Kind) -> HttpResponseBase:
    return render_list(request, kind)


@require_safe
def secret(request: HttpRequest, name: str) -> HttpResponse:
    item = SECRET.find(name, request.user)
    users = [one for one in map(AddOn.model_validate, item.cluster.add_ons) if name in one.secret_names]
    scripts = [one for one in item.cluster.scripts.order_by("name") if name in one.secrets.values()]
    return render_item(request, SECRET, item, users=users, scripts=scripts)


@require_safe
def jump_host(request: HttpRequest, name: str) -> HttpResponse:
    item = JUMP_HOST.find(name, request.user)
    nodes = page_of(request, visible(NODE.rows.filter(via=item), request.user).order_by("name"))
    return render_item(request, JUMP_HOST, item, page=nodes)


@sensitive_post_parameters()
@requires_role(Role.ADMIN, per_cluster=True)
def edit(request: HttpRequest, kind: Kind, name: str = "") -> HttpResponse:
    """Edit the named item, or add an item if there is no name."""
    item = _to_change(request, kind, name)
    if name and isinstance(item, StackObject) and item.is_mirrored:
        return refused(request, item.read_only(), "Read-only")
    form = kind.form(request, item)
    if form.is_valid():
        with form.showing_refusal():
            if name:
                item = kind.writes.update(item, form.changes(), actor=Actor.of(request))
            else:
                item = kind.writes.create(type(item), form.changes(), actor=Actor.of(request))
                if kind.added:
                    return kind.added(request, kind, item)
            messages.success(request, f"{'Saved' if name else 'Added'} the {kind.noun} {item}.")
            return redirect("overview" if "guide" in request.GET else kind.url("show", item.name))
    back = kind.url("show", name) if name else kind.url("list")
    return render_form(request, "inventory/edit.html", form, kind=kind, name=name, item=item, back=back)


@requires_role(Role.ADMIN, per_cluster=True)
def delete(request: HttpRequest, kind: Kind, name: str) -> HttpResponse:
    item, form = _to_change(request, kind, name), PageForm(request)
    if not kind.is_added_per_cluster:
        authorize(Actor.of(request), Role.ADMIN)
    if form.is_valid():
        with form.showing_refusal():
            kind.writes.delete(item, actor=Actor.of(request))
            messages.success(request, f"Deleted the {kind.noun} {name}.")
            return redirect(kind.url("list"))
    back = kind.url("show", name)
    return render_form(request, "inventory/delete.html", form, kind=kind, item=item, back=back)


@requires_role(Role.ADMIN, per_cluster=True)
def accept_host_key(request: HttpRequest, kind: Kind, name: str) -> HttpResponse:
    item, form, back = _to_change(request, kind, name), HostKeyForm(request), kind.url("show", name)
    if form.is_valid():
        with form.showing_refusal():
            actions.accept_host_key(item, form.cleaned_data["fingerprint"], actor=Actor.of(request))
            messages.success(request, f"Accepted the new host key of {item}.")
            return redirect(back)
    return render_form(request, "inventory/host_key.html", form, kind=kind, item=item, back=back)
