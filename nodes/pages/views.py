from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.audit.views import history_of
from controlplane.errors import Refusal
from controlplane.pages.errors import needs, refused
from controlplane.pages.forms import PageForm, render_form
from controlplane.pages.lists import listing, page_of
from nodes import actions, kubeconfig
from nodes.hardware.models import StackObject
from nodes.named import Named
from nodes.pages.forms import HostKeyForm
from nodes.pages.kinds import CLUSTER, CREDENTIAL, JUMP_HOST, NODE, Kind


def render_list(request: HttpRequest, kind: Kind, **context: object) -> HttpResponse:
    context |= listing(request, kind.filters, kind.rows.order_by("name"))
    return render(request, f"inventory/{kind.slug}-list.html", {"kind": kind, **context})


def render_item(request: HttpRequest, kind: Kind, item: Named, **context: object) -> HttpResponse:
    context |= {"kind": kind, "item": item, "history": history_of(item)}
    return render(request, f"inventory/{kind.slug}.html", context)


@require_safe
def index(request: HttpRequest, kind: Kind) -> HttpResponse:
    return render_list(request, kind)


@require_safe
def credential(request: HttpRequest, name: str) -> HttpResponse:
    item = CREDENTIAL.find(name)
    nodes = page_of(request, NODE.rows.filter(credential=item).order_by("name"))
    return render_item(request, CREDENTIAL, item, page=nodes)


@require_safe
def jump_host(request: HttpRequest, name: str) -> HttpResponse:
    item = JUMP_HOST.find(name)
    nodes = page_of(request, NODE.rows.filter(via=item).order_by("name"))
    return render_item(request, JUMP_HOST, item, page=nodes)


@sensitive_post_parameters()
@needs(Role.ADMIN)
def edit(request: HttpRequest, kind: Kind, name: str = "") -> HttpResponse:
    """Without a name, add."""
    item = kind.find(name) if name else kind.rows.model()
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
    return render_form(request, "inventory/edit.html", form, kind=kind, name=name, back=back)


@needs(Role.ADMIN)
def delete(request: HttpRequest, kind: Kind, name: str) -> HttpResponse:
    item, form = kind.find(name), PageForm(request)
    if form.is_valid():
        with form.showing_refusal():
            kind.writes.delete(item, actor=Actor.of(request))
            messages.success(request, f"Deleted the {kind.noun} {name}.")
            return redirect(kind.url("list"))
    back = kind.url("show", name)
    return render_form(request, "inventory/delete.html", form, kind=kind, item=item, back=back)


@needs(Role.ADMIN)
def accept_host_key(request: HttpRequest, kind: Kind, name: str) -> HttpResponse:
    item, form, back = kind.find(name), HostKeyForm(request), kind.url("show", name)
    if form.is_valid():
        with form.showing_refusal():
            actions.accept_host_key(item, form.cleaned_data["fingerprint"], actor=Actor.of(request))
            messages.success(request, f"Accepted the new host key of {item}.")
            return redirect(back)
    return render_form(request, "inventory/host_key.html", form, kind=kind, item=item, back=back)


@require_POST
@needs(Role.ADMIN)
def download_kubeconfig(request: HttpRequest, name: str) -> HttpResponse:
    cluster = CLUSTER.find(name)
    try:
        return kubeconfig.attachment(cluster, actions.download_kubeconfig(cluster, actor=Actor.of(request)))
    except Refusal as refusal:
        return refused(request, refusal, "No kubeconfig")
